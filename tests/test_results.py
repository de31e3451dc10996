"""The typed result, its JSON, the results that releases stored, and a policy that is learned alone."""

import json
import typing
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from offline_lowrank import InputError, Result, Transitions, Unknown, evaluate, fit, load, load_policy, run
from offline_lowrank.report.html import render
from offline_lowrank.results.fitting import Plan
from offline_lowrank.results.kinds import Reported, Stored
from offline_lowrank.results.reading import parse_result, read_result
from offline_lowrank.results.record import Record

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests" / "released"


def results_in(folder):
    documents = {path: json.loads(path.read_bytes()) for path in sorted(folder.rglob("*.json"))}
    return {path: each for path, each in documents.items() if "kind" in each and "observation_space" not in each}


def lost(stored, read, path=""):
    """The places where what was read differs from what was stored. The best tenth's mean is no longer a value."""
    if isinstance(stored, dict) and isinstance(read, dict):
        lucky = stored.get("name") == "best tenth"
        keys = [key for key in stored if not (lucky and any(word in key for word in LUCKY))]
        return [place for key in keys for place in lost(stored[key], read.get(key), f"{path}.{key}")]
    if isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        return [place for pair in zip(stored, read, strict=True) for place in lost(*pair, path)]
    return [] if stored == read else [path]


LUCKY = ("return", "score", "suboptimality", "value_source")


def luck(seed=1):
    """No action matters."""
    rng = np.random.default_rng(seed)
    return Transitions(rng.integers(20, size=400), rng.integers(2, size=400), rng.normal(size=400), terminals=[1] * 400)


@pytest.fixture(scope="module")
def result():
    return run(luck(), model="tabular", alpha=0)


def test_attributes_are_the_fields_of_the_json_and_what_is_unknown_has_its_reason(result):
    summary, best_tenth = result.summary, result.comparators[1]
    reasons = {"normalized_score_reason", "success_rate_reason", "confounding_to_overturn_reason"}
    assert isinstance(result, Result) and set(summary) - reasons <= set(dir(result))
    assert result.success_rate_reason == summary["success_rate_reason"]
    assert result.comparators[0].condition_number == summary["comparators"][0]["condition_number"] >= 1
    assert (result.improvement, *result.improvement_interval) == (
        summary["improvement"],
        *summary["improvement_interval"],
    )
    stored = summary["comparators"][1]
    assert (stored["mean_return"], best_tenth.mean_return) == (None, Unknown(stored["mean_return_reason"]))
    assert (best_tenth.mean_return_reason, result.improvement_reason) == (stored["mean_return_reason"], None)
    assert parse_result(json.loads(json.dumps(summary))).to_json() == summary


def test_a_result_cannot_be_changed_and_a_mistyped_name_is_an_error(result):
    with pytest.raises(ValidationError, match="frozen"):
        result.improvement = 1.0
    with pytest.raises(AttributeError):
        _ = result.improvment
    with pytest.raises(ValidationError, match="lower_bound"):
        Plan.model_validate({"kind": "rollouts", "candidates": [{"name": "a", "gain": 0, "chosen": True}]})


def test_no_field_of_a_result_has_the_type_any():
    seen, waiting = set(), list(typing.get_args(Stored))
    while waiting:
        kind = waiting.pop()
        assert kind is not typing.Any
        if isinstance(kind, type) and issubclass(kind, Record) and kind not in seen:
            seen.add(kind)
            waiting += [field.annotation for field in kind.model_fields.values()]
        waiting += typing.get_args(kind)
    assert len(seen) > 40


@pytest.mark.parametrize("folder", [RELEASED, ROOT / "evaluation" / "results"], ids=["released", "evaluation"])
def test_every_stored_result_opens_whole(folder):
    for path, stored in results_in(folder).items():
        assert lost(stored, read_result(path).to_json()) == [], path


@pytest.mark.parametrize("release", ["6a8ddb5", "a4e24aa"])
def test_each_kind_that_a_release_stored_has_its_page_and_its_files(release, monkeypatch):
    monkeypatch.setattr("offline_lowrank.report.plots.svg_image", lambda _: "")  # drawing takes seconds
    found = [read_result(path) for path in results_in(RELEASED / release)]
    assert {each.kind for each in found} >= {
        "run",
        "coverage",
        "evaluation",
        "matrix",
        "exploration",
        "failure",
        "plan",
    }
    assert all("<h1>" in render(each) for each in found if isinstance(each, Reported))
    assert len(load_policy(RELEASED / release / "exploration" / "mixture").members) == 2
    assert load(RELEASED / release / "exploration" / "data.hdf5").episodes == 20


def test_a_released_table_keeps_its_labels():
    assert load(RELEASED / "a4e24aa" / "table.parquet").origin.schema.actions[0].levels == ("discount", "none")


def test_an_improvement_that_a_release_did_not_state_follows_from_its_suboptimality():
    read = read_result(RELEASED / "table-1" / "result.json")
    assert read.improvement == pytest.approx(read.mean_return - read.comparators[0].mean_return)
    assert read.improvement_verdict == "better" and isinstance(read.frontier, Unknown)


def test_a_later_field_is_passed_over_and_a_malformed_one_is_named(result):
    assert parse_result(result.summary | {"added_later": 1}).to_json() == result.summary
    with pytest.raises(InputError, match="malformed field: rank"):
        parse_result(result.summary | {"rank": "high"})


def test_fit_gives_the_policy_of_run_and_evaluates_nothing(result, tmp_path, monkeypatch):
    result.save(tmp_path)
    with monkeypatch.context() as patched:
        patched.setattr("offline_lowrank.workflows.run.Assessor", pytest.fail)
        policy = fit(luck(), model="tabular", alpha=0, out=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"policy.json", "policy.safetensors"}
    for each in (policy, load_policy(tmp_path)):
        assert np.array_equal(each(np.arange(20)), result.policy(np.arange(20)))
    rows = evaluate(luck(), [policy, tmp_path, load_policy(tmp_path)], model="tabular").policies
    assert [(row.fitted_on_this_data, row.improvement_verdict) for row in rows] == [(True, "unknown")] * 3


def test_run_without_an_assessment_saves_the_policy_alone(cli, tmp_path):
    status, printed, _ = cli("run", "--no-assessment", "--model", "tabular", "--out", "alone")
    assert (status, printed) == (0, f"Policy: {Path('alone', 'policy.json')}\n")
    assert {path.name for path in (tmp_path / "alone").iterdir()} == {"policy.json", "policy.safetensors"}
    status, _, error = cli("run", "--no-assessment", "--compare", "alone")
    assert status == 2 and "--compare is for the assessment" in error
