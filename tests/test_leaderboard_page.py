"""The leaderboard's page in a real browser."""

import html
import json
import re
import shutil
import subprocess

import pytest
from test_leaderboard import NASTY
from test_standings import frame, plan, store

from offline_lowrank import leaderboard

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")]

DRIVE = """<script>addEventListener("load", () => {
  if (location.hash) for (const sheet of document.styleSheets) for (const rule of sheet.cssRules) {
    if (rule.media) rule.media.mediaText = rule.media.mediaText === "print" ? "all" : "not all";
  }
  const every = (selector) => [...document.querySelectorAll(selector)], visible = (each) => each.checkVisibility();
  for (const each of every("details")) each.open = true;
  const light = (colour) => colour.match(/\\d+/g).slice(0, 3).reduce((sum, part) => sum + part / 765, 0);
  const rows = (id) => every(`#${id} tbody tr`).filter(visible).map((row) => row.cells[0].firstChild.textContent);
  const seen = {
    page: location.pathname.split("/").at(-2) + location.hash, width: innerWidth, text: document.body.innerText,
    cut: every("html, .scroll").filter((each) => each.scrollWidth > each.clientWidth + 1).length,
    broken: every("img").filter((image) => !image.naturalWidth).length, images: every("img").length,
    requests: performance.getEntriesByType("resource").length, best: every(".best").length,
    card: light(getComputedStyle(every("section")[0]).backgroundColor),
    ink: every("td, small, p, a, dd").map((each) => light(getComputedStyle(each).color)),
    filter: visible(document.getElementById("filter")), sorted: {}, filtered: {},
    sortable: every("#returns button, #coverage button").map((button) => button.textContent),
  };
  for (const [id, column] of [["overall", 3], ["scores", 1]]) {
    const button = every(`#${id} th`)[column]?.firstChild;
    seen.sorted[id] = button?.click && [0, 1].map(() => (button.click(), rows(id)));
  }
  for (const text of ["HOP", "mazes", "a|b", "hop swept", "zzz", ""]) {
    Object.assign(document.getElementById("filter"), { value: text }).dispatchEvent(new Event("input"));
    const shown = (kind) => [...new Set(every(`[data-${kind}]`).filter(visible).map((each) => each.dataset[kind]))];
    seen.filtered[text] = Object.fromEntries(["dataset", "family", "algorithm", "column"].map((k) => [k, shown(k)]));
    seen.filtered[text].said = document.getElementById("filtered").textContent;
  }
  parent.postMessage(seen, "*");
})</script>"""
COLLECT = """<!doctype html><title></title><script>const seen = [];
addEventListener("message", ({ data }) => { seen.push(data); document.title = `SEEN${JSON.stringify(seen)}SEEN`; })
</script>"""
VIEWS = {"phone": (340, ""), "desk": (1200, ""), "paper": (700, "#print")}


def write_pages(folder):
    (results := folder / "results").mkdir()
    point = {"step": 7, "seconds": 0.01, "mean_return": 3.0, "normalized_score": 25.0}
    curves = {"losses": {NASTY[0]: [[1, 0.5], [2, None], [9, 0.1]]}, "policies": [point, point | {"seconds": 0.2}]}
    for dataset in ("hopper-x", "antmaze-x"):
        for rate in (1, 2):
            trial = {"trial": f"rate={rate}", "default": rate == 1}
            estimate = {"offline_estimate": rate, "offline_estimate_interval": None}
            store(results, 60 + rate, dataset, "swept", cell=trial, curves=curves, fit_seconds=0.2, **estimate)
    store(results, None, "cartpole", "swept", mean_return=500)
    scores = {name: {"hopper-x": [10 * at, 10 * at + 1], "antmaze-x": [at, at + 1]} for at, name in enumerate(NASTY)}
    leaderboard([results, frame(**scores)], folder / "full")
    leaderboard(frame(a={"lake": [90]}, b={"lake": [10]}), folder / "one-seed")
    (failed := folder / "failures").mkdir()
    cells = [{"dataset": "lake", "algorithm": name, "seed": 0} for name in "ab"]
    failure = {"format_version": 1, "kind": "failure", "cell": cells[0], "error": f"ValueError: {NASTY[0] * 9}"}
    (failed / "a-0.json").write_text(json.dumps(failure))
    plan(failed, cells)
    leaderboard(failed, folder / "empty")


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    write_pages(folder := tmp_path_factory.mktemp("boards"))
    frames = ""
    for name in ("full", "one-seed", "empty"):
        page = (folder / name / "leaderboard.html").read_text(encoding="utf-8")
        assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
        (folder / name / "driven.html").write_text(page + DRIVE, encoding="utf-8")
        for width, mode in VIEWS.values():
            frames += f'<iframe width="{width}" src="{name}/driven.html{mode}"></iframe>'
    (folder / "all.html").write_text(COLLECT + frames)
    return folder


@pytest.fixture(scope="module", params=["light", "dark"])
def seen(pages, request):
    flags = "headless no-sandbox disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update enable-logging=stderr dump-dom virtual-time-budget=5000"
    flags += f" blink-settings=preferredColorScheme={int(request.param == 'light')}"
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={pages / request.param}"]
    done = subprocess.run([*command, (pages / "all.html").as_uri()], capture_output=True, encoding="utf-8", timeout=180)
    assert "CONSOLE" not in done.stderr
    views = {width: view for view, (width, _) in VIEWS.items()}
    found = json.loads(html.unescape(re.search("<title>SEEN(.*)SEEN", done.stdout)[1]))
    return {(each["page"].partition("#")[0], views[each["width"]]): each | {"theme": request.param} for each in found}


def test_nothing_is_cut_off_or_unreadable_on_a_phone_a_desk_or_paper(seen):
    assert len(seen) == 9
    for (name, view), page in seen.items():
        assert (page["cut"], page["broken"], page["requests"]) == (0, 0, 0), (name, view)
        assert (page["card"] < 0.5, page["filter"]) == (page["theme"] == "dark" and view != "paper", view != "paper")
        assert min(abs(ink - page["card"]) for ink in page["ink"]) > 0.45, (name, view)


@pytest.mark.parametrize("view", ["phone", "desk"])
def test_scores_sort_and_raw_returns_do_not(seen, view):
    page = seen["full", view]
    assert page["sorted"]["overall"] == [["swept", *NASTY[::-1]], [*NASTY, "swept"]]
    assert {*page["sorted"]["scores"][0]} == {"hopper-x", "antmaze-x"}
    assert page["sortable"] == ["Dataset", "Dataset"]


@pytest.mark.parametrize("view", ["phone", "desk"])
def test_the_filter_reaches_every_table_and_curve(seen, view):
    shown = seen["full", view]["filtered"]
    assert (shown["HOP"]["dataset"], shown["HOP"]["family"]) == (["hopper-x"], ["locomotion"])
    assert (shown["mazes"]["dataset"], len(shown["mazes"]["column"])) == (["antmaze-x"], 6)
    assert (shown["a|b"]["algorithm"], shown["a|b"]["column"]) == (["a|b"], ["a|b"])
    assert (shown["hop swept"]["dataset"], shown["hop swept"]["algorithm"]) == (["hopper-x"], ["swept"])
    assert shown["zzz"] == {
        "dataset": [],
        "family": [],
        "algorithm": [],
        "column": [],
        "said": "Nothing matches “zzz”.",
    }
    assert (len(shown[""]["dataset"]), len(shown[""]["algorithm"]), shown[""]["said"]) == (3, 6, "")


def test_the_page_says_how_little_it_knows(seen):
    full, thin, empty = (seen[name, "desk"] for name in ("full", "one-seed", "empty"))
    assert (full["images"], "not always finite" in full["text"]) == (4, True)
    assert (thin["best"], "2 of the 2 results rest on one seed" in thin["text"]) == (0, True)
    assert all(words in empty["text"] for words in ("No run has a result yet", "1 failed", "1 missing", NASTY[0]))
