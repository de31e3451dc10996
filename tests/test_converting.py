"""Every writer against every reader."""

import json
import shutil
from pathlib import Path

import h5py
import minari
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tasks import logged

from offline_lowrank import InputError, Transitions, convert, load
from offline_lowrank.data import writers
from offline_lowrank.data.transitions import fingerprint

NAMES = ["set-v0", "set.hdf5", "set.parquet"]
RELEASED = Path(__file__).parent / "released" / "dataset-1"


@st.composite
def logs(draw):
    lengths = draw(st.lists(st.integers(1, 6), min_size=1, max_size=12))
    rng, rows = np.random.default_rng(draw(st.integers(0, 2**16))), sum(lengths)

    def values(count):
        return rng.normal(size=(count, width)) if (width := draw(st.integers(0, 3))) else rng.integers(-1, 5, count)

    ids = np.repeat(np.arange(len(lengths)), lengths)
    chain, position = values(rows + len(lengths)), np.arange(rows) + ids
    last = np.append(np.diff(ids), 1) > 0
    return Transitions(
        chain[position],
        values(rows),
        rng.normal(size=rows),
        chain[position + 1] if draw(st.booleans()) else None,
        last & (rng.random(rows) < 0.5),
        last & (rng.random(rows) < 0.5),
        ids,
        rng.random(rows) < draw(st.sampled_from([0.7, 1])),
        action_log_probs=-rng.random(rows) if draw(st.booleans()) else None,
    )


@given(logs(), st.permutations(NAMES))
def test_random_episodes_pass_through_every_format_unchanged(tmp_path_factory, data, names):
    folder, current = tmp_path_factory.mktemp("chain"), data
    for name in names:
        convert(current, folder / name)
        current = load(folder / name)
        assert fingerprint(current) == fingerprint(data)
        assert np.array_equal(current.action_log_probs, data.action_log_probs)
        assert (current.observation_space, current.action_space) == (data.observation_space, data.action_space)


@pytest.mark.parametrize("name", NAMES)
def test_the_environment_and_references_come_along(public, tmp_path, name):
    door = load(public / "minari" / "D4RL" / "door" / "human-v2")
    convert(door, tmp_path / name)
    origin = load(tmp_path / name).origin
    assert (origin.env, origin.references) == (door.origin.env, door.origin.references)


@pytest.mark.filterwarnings("ignore")
def test_minari_opens_a_converted_d4rl_file_and_its_environment(public, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    status, _, err = cli("convert", public / "d4rl" / "hopper_medium.hdf5", "--out", "hopper-v0")
    assert (status, "cannot leave a successor unknown, as it is at rows 210, 523" in err) == (0, True)
    dataset = minari.load_dataset("hopper-v0")
    assert [len(episode) for episode in dataset] == [211, 313]
    assert dataset.recover_environment().spec.id == "Hopper-v4"


@pytest.mark.parametrize("name", NAMES)
def test_released_datasets_still_open(name):
    data = load(RELEASED / name)
    assert data.next_observations.tolist() == [[1, 10], [2, 20], [3, 30]]
    assert (data.next_known.tolist(), data.returns().tolist()) == ([True, True, False], [3, 4])
    assert (data.actions.tolist(), data.observation_names) == ([0, 2, 1], ("x", "y"))


def test_a_later_version_is_refused_by_name(tmp_path):
    with h5py.File(shutil.copy(RELEASED / "set.hdf5", tmp_path), "a") as file:
        del file["metadata/offline_lowrank"]
        file["metadata/offline_lowrank"] = json.dumps({"format_version": 99})
    with pytest.raises(InputError, match="format_version 99"):
        load(tmp_path / "set.hdf5")


def test_nothing_is_overwritten_and_nothing_is_left_half_written(tmp_path, monkeypatch):
    data = logged("Slider-v0", 2)
    (tmp_path / "mine.hdf5").write_text("mine")
    with pytest.raises(InputError, match="not overwritten"):
        convert(data, tmp_path / "mine.hdf5")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(writers.manifest, "manifest_text", interrupt)
    for name in NAMES:
        with pytest.raises(KeyboardInterrupt):
            convert(data, tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.hdf5", "mine")]


def test_minari_is_refused_rows_that_form_no_chain(tmp_path):
    with pytest.raises(InputError, match="not the next row at row 0"):
        convert(Transitions([0.0, 1.0], [0, 0], [0, 0], [5.0, 6.0]), tmp_path / "set-v0")
