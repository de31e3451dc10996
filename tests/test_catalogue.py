"""The lists of ids, their families, the built-in suites, and the manual's table of them."""

import csv
import json
import re
from collections import Counter
from pathlib import Path

import pytest
from tasks import logged

from offline_lowrank import InputError, convert, datasets, load
from offline_lowrank.benchmark import suite
from offline_lowrank.data.catalogue.d4rl_ids import entries, entry_for_file
from offline_lowrank.data.catalogue.families import FAMILIES

MANUAL = Path(__file__).parents[1] / "docs" / "catalogue.md"


@pytest.fixture(autouse=True)
def empty_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.setenv("D4RL_DATASET_DIR", str(tmp_path / "d4rl"))
    monkeypatch.setenv("OGBENCH_DATASET_DIR", str(tmp_path / "ogbench"))


def by_id():
    return {row["id"]: row for row in datasets()}


def ids_in(name):
    return list(dict.fromkeys(cell.task["source"] for cell in suite.read_suite(name, [])))


def test_the_families_have_their_published_counts():
    rows = datasets()
    assert len(rows) == len(by_id())
    published = {"minari-minigrid": 172, "minari-atari": 57, "minari-metaworld": 50, "minari-mujoco": 28}
    published |= {"d4rl-bullet": 24, "d4rl-flow": 4, "d4rl-carla": 3}
    assert Counter(row["family"] for row in rows).items() >= published.items()
    assert len(entries()) == 181
    assert sum(row["source"] == "minari" and row["result"] != "none" for row in rows) >= 330


def test_every_id_is_in_exactly_one_family_of_its_library():
    for row in datasets():
        if row["source"] != "built-in":
            assert [family.name for family in FAMILIES if re.match(family.ids, row["id"])] == [row["family"]]
            assert row["family"].startswith(row["source"])


def test_the_manual_s_table_of_families_is_the_package_s():
    rows = re.findall(r"^\| (score|return|none) \| (?:`(\w+)` )?\| (.*) \|$", MANUAL.read_text(), re.MULTILINE)
    listed = [(name.strip("`"), result, extra) for result, extra, names in rows for name in names.split(", ")]
    assert sorted(listed) == sorted((each.name, each.result, each.extra or "") for each in FAMILIES)


def test_d4rl_s_references_and_file_names_are_the_public_ones(public):
    with (public / "d4rl_reference_scores.csv").open() as file:
        for row in csv.DictReader(file):
            ours, theirs = entries()[row["dataset"]], (float(row["random"]), float(row["expert"]), row["file_name"])
            assert (ours.random, ours.expert, ours.file_name) == theirs


def test_addresses_and_limits_are_those_that_d4rl_registers():
    assert {each.folder for each in entries().values() if "antmaze-eval" in each.id} == {"ant_maze_new"}
    for task, limits in {"door": (200, 300), "hammer": (200, 600), "pen": (100, 200), "relocate": (200, 500)}.items():
        for version in ("v0", "v1"):
            usual, longer = entries()[f"{task}-human-{version}"], entries()[f"{task}-human-longhorizon-{version}"]
            assert (usual.step_limit, longer.step_limit) == limits
            assert entry_for_file(longer.file_name) == usual


def test_a_flat_folder_can_hold_every_d4rl_file():
    places = {(each.folder, each.file_name) for each in entries().values()}
    assert len(places) == len({name for _, name in places})


def test_every_d4rl_id_without_a_result_says_why_its_file_has_no_environment():
    for row in datasets():
        if row["source"] == "d4rl":
            origin = entries()[row["id"]].origin()
            assert row["result"] != "none" or (origin.env is None and "environment" in origin.why_no_env)


def test_sizes_are_published_ones_or_unknown():
    rows = by_id()
    # TensorFlow Datasets' catalogue gives this download as 131.34 MiB.
    assert rows["ant-expert-v0"]["megabytes"] == pytest.approx(131.34 * 2**20 / 1e6, abs=0.05)
    assert (rows["D4RL/door/human-v2"]["megabytes"], rows["flow-ring-random-v0"]["megabytes"]) == (3.5, None)


def test_local_datasets_are_listed_once_with_their_paths(tmp_path):
    community = "hf://lukasz-sawala-goat/Farama-Antmaze-v5/antmaze-umaze/expert-v1"
    paths = {name: tmp_path / "minari" / name for name in ("mine-v0", "atari/pong/expert-v0")}
    paths[community] = tmp_path / "minari" / "Farama-Antmaze-v5" / "antmaze-umaze" / "expert-v1"
    for path in paths.values():
        convert(logged("Slider-v0", 1), path)
    local = [row for row in datasets() if row["path"]]
    assert [(row["id"], Path(row["path"])) for row in local] == list(paths.items())
    assert [row["result"] for row in local] == [None, "score", "return"]


def test_the_command_lists_a_family_with_sizes_and_says_how_it_is_scored(cli):
    status, out, err = cli("datasets", "d4rl-antmaze")
    lines = [line.split() for line in out.splitlines()]
    assert (status, len(lines), err.startswith("d4rl-antmaze: ")) == (0, 24, True)
    assert ["antmaze-umaze-v2", "d4rl", "d4rl-antmaze", "232.5", "MB", "score"] in lines
    assert ["antmaze-umaze-v1", "d4rl", "d4rl-antmaze", "?", "score"] in lines
    assert json.loads(cli("datasets", "--json")[1]) == datasets()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("mujoco/hoper/medium-v0", "mujoco/hopper/medium-v0"),
        ("d4rl/door/human-v2", "D4RL/door/human-v2"),
        ("metaworld/reach/expert", "metaworld/reach/expert-v0"),
        ("antmaze-umaze/expert-v1", "hf://lukasz-sawala-goat/Farama-Antmaze-v5/antmaze-umaze/expert-v1"),
    ],
)
def test_a_mistyped_minari_id_gets_the_real_one_first(typed, meant):
    with pytest.raises(InputError, match=f"Did you mean {meant}"):
        load(typed)


def test_a_real_id_that_is_not_here_gets_no_suggestion():
    with pytest.raises(
        InputError, match=r"^The Minari dataset atari/pong/expert-v0 is not at \S+ Add --download[^?]*$"
    ):
        load("atari/pong/expert-v0")


def test_every_id_in_a_built_in_suite_is_in_the_catalogue_and_its_family():
    rows = by_id()
    assert {path.stem for path in (Path(suite.__file__).parent / "suites").iterdir()} == set(suite.BUILT_IN)
    for name in set(suite.BUILT_IN) - {"replicas"}:  # which names our own files
        families = {rows[source]["family"] for source in ids_in(name)}
        assert name == "core" or families == {"built-in" if name in ("quick", "exact") else name}


def test_the_core_suite_is_unifloral_s_nine():
    assert [name.rpartition("-v")[0] for name in ids_in("core")] == [
        *("hopper-medium", "halfcheetah-medium-expert", "walker2d-medium-replay", "pen-human", "pen-cloned"),
        *("pen-expert", "kitchen-mixed", "maze2d-large", "antmaze-large-diverse"),
    ]


def test_an_id_whose_references_do_not_fit_is_listed_with_a_return():
    rows = by_id()
    mazes = [name for name in rows if rows[name]["family"] == "minari-antmaze" and rows[name]["result"] == "return"]
    assert mazes == [f"D4RL/antmaze/umaze{kind}-v{version}" for kind in ("-diverse", "") for version in (1, 2)]
    for name, entry in entries().items():
        assert (rows[name]["result"] == "score") == (entry.origin().references is not None)
