"""What the pages say, and how a real browser lays them out."""

import copy
import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from offline_lowrank import coverage, evaluate, explore, matrix, run
from offline_lowrank.envs.demo import demo_task
from offline_lowrank.report import lacks, words
from offline_lowrank.report.html import render
from offline_lowrank.report.notes import provenance
from offline_lowrank.report.short_tables import short_table
from offline_lowrank.results.reading import parse_result, read_result

DATA, KNOWN = demo_task()
OPTIMAL = KNOWN.mdp.optimal_policy(0.95)
POLICIES = {"own": KNOWN.behaviour, "<b>" + "bold_" * 12: OPTIMAL}
PLAN = {
    "kind": "rollouts",
    "candidates": [
        {"name": "<clone>", "gain": None, "lower_bound": None, "chosen": False},
        {"name": "plan", "gain": 2.5, "lower_bound": 1.25, "chosen": True},
    ],
}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def covering(cache):
    return coverage("demo", POLICIES, cache=cache)


def test_the_headline_counts_the_policies_that_were_given(covering):
    assert words.headline(covering) == "The data covers 1 of the 2 policies that you gave."
    alone = covering.replace(comparators=covering.comparators[:5], inputs=covering.inputs.replace(compare=()))
    assert words.headline(alone) == "The data covers 3 of the 5 default comparators."


def test_the_reason_is_the_test_that_failed_in_a_stored_result_too(covering):
    uniform, optimal = covering.comparators[2:4]
    mass = KNOWN.mdp.visits(OPTIMAL, 0.95)
    mass[DATA.observations, DATA.actions], total = 0, mass.sum()
    assert lacks.why(optimal).startswith(f"{mass.sum() / total:.1%} of its steps are outside the data")
    assert ["Ĉ" in lacks.why(row) for row in (uniform, optimal)] == [True, False]
    stored, rule = covering.to_json(), covering.coverage
    stored["coverage"]["threshold"] = rule.limit / rule.floor.condition_number  # those releases had no margin
    for row in stored["comparators"][2:4]:
        del row["failed_tests"]
    assert [lacks.why(row) for row in parse_result(stored).comparators[2:4]] == [lacks.why(uniform), lacks.why(optimal)]


def test_only_pairs_that_the_log_lacks_are_said_to_be_missing_from_it(covering):
    pairs = set(zip(DATA.observations, DATA.actions, strict=True))
    examples = [example for row in covering.comparators for example in row.least_covered]
    never = ["never" in lacks.example(example) for example in examples]
    assert never == [(example.observation, example.action) not in pairs for example in examples]
    assert set(never) == {True, False}


def test_an_uncovered_policy_is_listed_below_the_covered_ones_whatever_its_estimate(cache):
    result = evaluate(DATA, POLICIES, cache=cache)
    assert (result.ranking[1], [row.covered for row in result.policies]) == ("own", [True, False])
    assert short_table(result)[1][0] == "own"
    table = render(result).partition('id="ranking"')[2]
    assert table.index("own") < table.index("Not known to be covered") < table.index("&lt;b&gt;bold")


def test_a_run_with_an_environment_opens_with_its_gain(cache):
    result = run(cache=cache)
    gain = KNOWN.mdp.value(np.eye(6)[result.policy(np.arange(len(OPTIMAL)))]) - KNOWN.mdp.value(KNOWN.behaviour)
    assert words.verdict(result)[0].startswith(f"It earns {gain:.2f} more for each episode")
    page = render(result.replace(plan=PLAN))
    assert re.search(r"&lt;clone&gt;.*n/a.*plan<small>chosen.*2\.50.*1\.25", page.partition('id="candidates"')[2], re.S)
    assert "<th>Discounted return<" in page and "<th>Discounted suboptimality<" in page


def test_a_matrix_gives_the_cause_of_an_unknown_verdict():
    tiny = KNOWN.mdp.sample(KNOWN.behaviour, 1, np.random.default_rng(0))
    result = matrix({"tiny": tiny}, {"own": tiny}, model="tabular")
    assert "too small to judge" in words.verdict(result)[0]
    assert "too small to judge" in render(result).partition("Why a policy")[2].partition("</section>")[0]


@pytest.mark.parametrize(
    ("name", "form", "said"),
    [
        ("hopper-medium-v2", "d4rl", "not verified"),
        ("replica/maze-v0", "minari", "a replica"),
        ("a.csv", "csv", "your"),
    ],
)
def test_no_dataset_is_called_official(name, form, said, covering):
    assert provenance(covering.dataset.replace(name=name, format=form)).startswith(said)


MEASURE = """<script>addEventListener("load", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  if (location.hash == "#print") for (const rule of document.styleSheets[0].cssRules)
    if (rule.media) rule.media.mediaText = rule.media.mediaText == "print" ? "all" : "not all";
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).reduce((sum, part) => sum + part / 765, 0);
  const all = (selector) => [...document.querySelectorAll(selector)], root = document.documentElement;
  parent.postMessage({
    page: location.pathname.split("/").pop() + location.hash,
    overflow: root.scrollWidth - root.clientWidth,
    scrolling: all(".scroll").filter((box) => box.scrollWidth > box.clientWidth + 1).length,
    card: light(getComputedStyle(all("section")[0]).backgroundColor),
    text: all("p, th, td, dd, small, li, b").map((each) => light(getComputedStyle(each).color)),
    broken: all("img").filter((image) => !image.naturalWidth).length,
    requests: performance.getEntriesByType("resource").length,
    terms: all("dt").length,
  }, "*");
})</script>"""
COLLECT = """<script>const seen = []; addEventListener("message", (event) => {
  seen.push(event.data); document.title = "SEEN" + JSON.stringify(seen) + "SEEN";
})</script>"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory, covering, cache):
    """One of each kind, with an empty and a stored one, each in a phone's frame and in one as wide as paper."""
    tiny, offline = KNOWN.mdp.sample(KNOWN.behaviour, 1, np.random.default_rng(0)), copy.copy(DATA)
    offline.origin = tiny.origin
    stored = Path(__file__).parent / "released" / "following-2" / "result.json"
    results = {
        "run": run(compare=POLICIES, cache=cache).replace(plan=PLAN),
        "offline": run(offline, cache=cache),
        "tiny": run(tiny),
        "stored": read_result(stored),
        "coverage": covering,
        "evaluate": evaluate("demo", POLICIES, cache=cache),
        "matrix": matrix({"demo": DATA, **dict.fromkeys("abcd", tiny)}, POLICIES, cache=cache),
        "explore": explore("FrozenLake-v1", budget=20, batch=10, model="tabular"),
    }
    folder, frames = tmp_path_factory.mktemp("pages"), ""
    for name, result in results.items():
        (folder / f"{name}.html").write_text(render(result) + MEASURE, encoding="utf-8")
        frames += (
            f'<iframe width="340" src="{name}.html"></iframe><iframe width="700" src="{name}.html#print"></iframe>'
        )
    (folder / "all.html").write_text(COLLECT + frames)
    return folder


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
@pytest.mark.parametrize("dark", [False, True])
def test_every_page_fits_a_phone_and_paper_in_both_themes(pages, dark):
    flags = "headless no-sandbox disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update enable-logging=stderr dump-dom virtual-time-budget=5000"
    flags += f" blink-settings=preferredColorScheme={int(not dark)}"
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={pages / str(dark)}"]
    done = subprocess.run([*command, (pages / "all.html").as_uri()], capture_output=True, encoding="utf-8", timeout=180)
    seen = json.loads(html.unescape(re.search("<title>SEEN(.*)SEEN", done.stdout)[1]))
    assert (len(seen), "CONSOLE" in done.stderr) == (16, False)
    for page in seen:
        name, printed = page["page"], page["page"].endswith("#print")
        assert (page["overflow"], page["broken"], page["requests"]) == (0, 0, 0), name
        assert page["scrolling"] == (name == "matrix.html"), name  # every other table is laid out again to fit
        assert (page["card"] < 0.5) == (dark and not printed), name
        assert min(abs(text - page["card"]) for text in page["text"]) > 0.45, name
        assert page["terms"] >= 5, name
