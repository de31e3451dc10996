"""The script that converts the subsets of D4RL, and the suite of real data."""

import os
import pickle
import runpy
from collections import Counter, OrderedDict
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from offline_lowrank import InputError, load
from offline_lowrank.benchmark.suite import read_suite

ROOT = Path(__file__).parents[1]
script = SimpleNamespace(**runpy.run_path(str(ROOT / "datasets" / "convert_subsets.py")))


def save(path, stored):
    """As the sources were saved: a dict, alone in an array."""
    np.save(path, np.array([stored]))
    return path


def walk():
    """A piece of one row, one that falls, one that is cut, a fall of one row, and one that the file's end cuts."""
    places = np.array([90, 0, 1, 2, 10, 11, 50, 20, 21], np.float32)[:, None] * [1, -1]
    arrays = {"observations": places, "next_observations": places + np.array([1, -1]), "rewards": np.arange(9.0)}
    return arrays | {"actions": np.full((9, 1), 0.5, np.float32), "terminals": np.isin(np.arange(9), [3, 6])}


@pytest.mark.parametrize("ratio", ["40", "40.0"])
def test_a_pickle_is_cut_where_its_rows_do_not_follow_and_loses_its_single_rows(tmp_path, ratio):
    save(tmp_path / f"hopper-medium-replay-v2-ratio-{ratio}.npy", walk())
    script.main([str(tmp_path), str(tmp_path / "out"), "hopper-medium-replay"])
    data = load(tmp_path / "out" / "hopper-medium-replay-10k.hdf5")
    assert (data.rewards.tolist(), data.episode_lengths().tolist()) == ([1, 2, 3, 4, 5, 7, 8], [3, 2, 2])
    assert (np.flatnonzero(data.terminals).tolist(), np.flatnonzero(data.timeouts).tolist()) == ([2], [4, 6])
    assert data.next_observations[:, 0].tolist() == [1, 2, 3, 11, 12, 21, 22]


def test_arrays_read_as_numpy_reads_them_under_its_old_and_new_names(tmp_path):
    grid = np.arange(6).reshape(2, 3)
    stored = {"fortran": np.asfortranarray(grid / 7), "big-endian": grid.astype(">i2"), "flags": grid > 2}
    new = save(tmp_path / "new.npy", stored)
    with (old := tmp_path / "old.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": (1,)})
        file.write(pickle.dumps(np.array([stored]), protocol=3).replace(b"numpy._core", b"numpy.core"))
    for path in (new, old):
        found = script.read_arrays(path)
        assert {key: each.tolist() for key, each in found.items()} == {k: each.tolist() for k, each in stored.items()}


def test_a_pickle_that_would_call_a_function_is_refused_and_does_not_call_it(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path = save(tmp_path / "calls.npy", walk() | {"rewards": MakesFolder()})
    with pytest.raises(InputError, match=r"it asks for \w+\.mkdir"):
        script.read_arrays(path)
    assert not (tmp_path / "made").exists()
    np.load(path, allow_pickle=True)
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "stored",
    [
        OrderedDict(walk()),
        {"rewards": [1.0]},
        {"rewards": np.float64(1)},
        {"rewards": np.array([1, None])},
        {"rewards": np.array(["text"])},
        {"rewards": np.zeros(2, [("a", "f4")])},
        {"rewards": np.ma.zeros(2)},
        None,
        1.5,
    ],
)
def test_anything_but_a_dict_of_arrays_of_numbers_is_refused(tmp_path, stored):
    with pytest.raises(InputError, match="is not a pickled dict of arrays of numbers"):
        script.read_arrays(save(tmp_path / "other.npy", stored))


@pytest.mark.parametrize("fault", ["absent", "cut short", "no rewards", "uneven"])
def test_a_bad_source_exits_with_2_and_nothing_is_written(tmp_path, capsys, fault):
    save(tmp_path / "hopper-medium-v2-ratio-100.npy", walk())
    path, arrays = tmp_path / "walker2d-medium-v2-ratio-100.npy", walk()
    if fault == "cut short":
        path.write_bytes(save(path, arrays).read_bytes()[:-40])
    elif fault != "absent":
        rewards = arrays.pop("rewards")
        save(path, arrays | ({"rewards": rewards[1:]} if fault == "uneven" else {}))
    with pytest.raises(SystemExit) as stopped:
        script.main([str(tmp_path), str(tmp_path / "out"), "hopper-medium", "walker2d-medium"])
    (line,) = capsys.readouterr().err.splitlines()
    assert (stopped.value.code, path.name in line, (tmp_path / "out").exists()) == (2, True, False)


def test_the_real_subsets_get_back_the_timeouts_that_they_have(public):
    for name in script.RATIOS:
        with h5py.File(public / "d4rl_10k" / f"{name}-10k.hdf5") as file:
            theirs = {key: file[key][:] for key in file}
        ours = script.in_pieces({key: theirs[key] for key in script.KEYS})
        assert all(np.array_equal(ours[key], theirs[key]) and ours[key].dtype == theirs[key].dtype for key in theirs)


def test_the_real_suite_runs_three_algorithms_on_three_seeds_of_each_subset_and_two_on_two():
    cells = read_suite(str(ROOT / "evaluation" / "real.toml"), [])
    subsets = [cell for cell in cells if cell.labels.get("origin") == "subset"]
    assert Counter(cell.task["source"] for cell in subsets) == {f"{name}-10k.hdf5": 13 for name in script.RATIOS}
    assert all(cell.task["env"].lower() == cell.dataset.split("-")[0] + "-v4" for cell in subsets)
    baselines = [cell for cell in cells if cell.algorithm in ("iql", "td3-bc")]
    assert {cell.method["settings"][cell.algorithm]["steps"] for cell in baselines} == {20_000}


def test_a_dataset_may_run_only_some_of_a_suite_s_algorithms():
    def planned(own):
        datasets = ["latent", {"source": "taxi", "algorithms": own}]
        return read_suite({"datasets": datasets, "algorithms": ["bc", "iql"]}, [])

    assert [f"{cell.algorithm} {cell.dataset}" for cell in planned(["iql"])] == ["bc latent", "iql latent", "iql taxi"]
    assert "algorithms" not in planned(["iql"])[-1].task
    for wrong in ([], ["cql"], [{"name": "bc"}]):
        with pytest.raises(InputError, match="The algorithms of taxi must be some of bc, iql"):
            planned(wrong)
