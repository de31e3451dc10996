"""Settings: what a result records of them, and changing them."""

import inspect
import json
import re
import shlex
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from tasks import logged

from offline_lowrank import InputError, bench, coverage, run
from offline_lowrank.api.config import settings_groups
from offline_lowrank.report.commands import command
from offline_lowrank.results.reading import parse_result


def test_a_result_records_the_groups_that_it_used_and_they_can_be_given_back():
    first = run()
    assert set(first.summary["settings"]) == {"latent", "coverage"}
    assert first.summary["settings"]["latent"]["codebook_sizes"] == [16, 64, 256]
    again = run(settings=first.summary["settings"])
    assert np.array_equal(again.policy.tensors["actions"], first.policy.tensors["actions"])


def test_a_change_takes_effect_is_recorded_and_is_in_the_reproducing_command(cli, tmp_path):
    changes = {"coverage": {"frontier_effort": 0}, "latent": {"ranks": [2, 3]}}
    changed = run(model="latent", settings=changes).summary
    assert (changed["rank"], changed["config"]["settings"]) == (3, changes)
    assert "frontier_effort is 0" in json.dumps(changed["frontier"])
    assert cli(*shlex.split(command(parse_result(changed)))[1:])[0] == 0
    assert json.loads((tmp_path / "lowrank-run" / "result.json").read_text())["settings"] == changed["settings"]


def test_the_cache_tells_a_model_s_settings_apart_and_no_others(tmp_path):
    def reused(**settings):
        return coverage("demo", cache=tmp_path, settings=settings).summary["representation_reused"]

    assert [reused(), reused(latent={"ranks": [2]}), reused(coverage={"frontier_levels": 2})] == [False, False, True]


@pytest.mark.slow
def test_a_suite_changes_settings_for_each_algorithm(tmp_path):
    algorithms = [{"name": "low", "model": "latent", "settings": {"latent": {"ranks": [2]}}}]
    bench({"datasets": ["latent"], "algorithms": algorithms}, tmp_path)
    assert json.loads((tmp_path / "latent" / "low-0.json").read_text())["rank"] == 2
    with pytest.raises(InputError, match="A setting of latent"):
        bench({"datasets": ["latent"], "algorithms": [{"settings": {"latent": {"rank": 2}}}]}, tmp_path)


def test_a_network_takes_its_shape_from_the_settings():
    changes = {"iql": {"width": 5, "steps": np.int64(20)}}
    result = run(logged("DiscreteSlider-v0", 10), algorithm="iql", model="latent", settings=changes)
    assert [weight.shape for weight, _ in result.policy.layers] == [(1, 5), (5, 5), (5, 3)]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ([1], "must map"),
        ({"dqn": {}}, "group of settings must be one of"),
        ({"iql": 0.9}, "must map names to values"),
        ({"iql": {"tau": 0.9}}, "must be one of .* expectile"),
        ({"iql": {"expectile": 1.5}}, "iql.expectile must be a number from 0 to 1"),
        ({"iql": {"steps": 0}}, "whole number above 0"),
        ({"iql": {"steps": 1.5}}, "whole number above 0"),
        ({"iql": {"steps": True}}, "whole number above 0"),
        ({"iql": {"learning_rate": float("nan")}}, "number above 0"),
        ({"gaussian": {"ranks": []}}, "list of one or more"),
        ({"gaussian": {"ranks": [1.5]}}, "list of one or more"),
        ({"iql": {"expectile": "0.9"}}, "number from 0 to 1"),
        ({"iql": {"dropout": True}}, "number from 0 to 1"),
        ({"iql": {"reward_offset": float("inf")}}, "number from 0 up"),
        ({"gaussian": {"epochs": [8, 16]}}, "CHANGELOG.md says what replaces it"),
        ({"ensemble": {"members": 3}}, "CHANGELOG.md says what replaces it"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        run(settings=settings)


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    sections = dict(re.findall(r"^### `([\w-]+)`\n(.*?)(?=^##|\Z)", manual, re.DOTALL | re.MULTILINE))
    for name, group in settings_groups().items():
        assert [each.name for each in fields(group) if f"`{each.name}`" not in sections[name]] == []


def test_a_function_lists_its_own_keywords_with_their_defaults_and_takes_no_other():
    shown = inspect.signature(coverage).parameters
    assert (shown["episodes"].default, shown["seed"].default, "alpha" in shown) == (100, 0, False)
    assert coverage("demo", model="tabular").inputs.episodes == 100
    with pytest.raises(TypeError, match="alpha"):
        coverage("demo", alpha=0)
