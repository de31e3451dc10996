"""The report's figures, as SVG images. They hold numbers only: users' names stay in the HTML."""

import base64
import io
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Affine2D

from offline_lowrank.arrays import Array
from offline_lowrank.report.evaluation import ranked
from offline_lowrank.report.formatting import Fields
from offline_lowrank.report.frontier import shown
from offline_lowrank.report.words import comparable_return
from offline_lowrank.results.coverage import Verdict
from offline_lowrank.results.kinds import Assessed, Compared, EvaluationFields, ExplorationFields, MatrixCell, RunFields
from offline_lowrank.unknown import Unknown, known

COLOURS = {True: "#13795b", False: "#b4431c", None: "#667085"}
PALETTE = ("#1d4ed8", "#b4431c", "#13795b", "#7e22ce", "#a16207", "#0e7490", "#be185d", "#475467")
_SHAPES = {True: "o", False: "s", None: "D"}
_INK, _OURS = "#344054", "#1d4ed8"
_WIDTH = 5.2  # inches
_MARKER_ROOM = 17.0  # points between the centres of two numbered markers


def coverage_plot(result: Compared) -> str:
    """Suboptimality against Ĉ or, where there are no values, each comparator's Ĉ alone."""
    rows = result.comparators
    valued = isinstance(result, RunFields) and not isinstance(result.mean_return, Unknown)
    figure, axes = new_figure(3.3 if valued else 1.2 + 0.25 * len(rows))
    most = result.coverage.mass_limit
    limit = result.coverage.condition_limit
    # A small Ĉ speaks only of the part of a policy that is inside the data.
    numbers = [(row.condition_number, row.unsupported_mass <= most) for row in rows]
    places = [number if number and (inside or number > limit) else None for number, inside in numbers]
    finite = [place for place in places if place]
    left, largest = min([*finite, limit]) / 1.6, max([*finite, limit])
    beyond = largest * max(2.5, (largest / left) ** 0.12)
    any_infinite = len(finite) < len(rows)
    right = beyond * (beyond / left) ** 0.06 if any_infinite else largest * (largest / left) ** 0.12
    _condition_axis(axes, left, limit, right)
    if any_infinite:
        axes.text(
            beyond, 1.01, "outside\nthe data", transform=axes.get_xaxis_transform(), ha="center", size=8, color=_INK
        )
        axes.axvline(beyond, color=_INK, linestyle=":", linewidth=0.8)
    if valued:
        axes.axhline(0, color=_OURS, linewidth=1.2)
        axes.set_ylabel("Suboptimality")
    else:
        axes.set_yticks([])
    for index, row in enumerate(rows, start=1):
        x, y = places[index - 1] or beyond, known(row.suboptimality) if valued else -index
        if y is not None:
            _marker(axes, x, y, known(row.suboptimality_interval), known(row.covered), index)
    axes.margins(y=0.15 if valued else 0.9 / len(rows))
    return svg_image(figure)


def frontier_plot(result: RunFields) -> str:
    """The discounted return against Ĉ of the learned policy, and of the others that stay in the data."""
    figure, axes = new_figure(3.3)
    points, best = shown(result), result.best_covered
    limit = result.coverage.condition_limit
    places = [point.condition_number for point in points if point.condition_number]
    left, right = min([*places, limit]) / 1.3, max([*places, limit]) * 1.5
    _condition_axis(axes, left, limit, right)
    if edge := [(point.condition_number or right, point.discounted_return) for point in points if point.on_frontier]:
        axes.step(*zip(*edge, (right, edge[-1][1]), strict=True), where="post", color=_INK, linewidth=1.2)
    for point in points:
        place = point.condition_number or right / 1.1, point.discounted_return
        if point.role == "learned":
            axes.plot(*place, "*", color=_OURS, markersize=24, markeredgecolor="white", zorder=2.5)
        else:
            shape, colour = _SHAPES[known(point.covered)], colour_of(point)
            axes.plot(*place, shape, color=colour, markersize=7, markeredgecolor="white", zorder=3)
        if best and point.name == best.name and point.role == best.role:
            axes.plot(*place, "o", color=COLOURS[True], markerfacecolor="none", markersize=28)
    axes.set_ylabel("Discounted return" + ", estimated" * (result.value_source == "estimated"))
    axes.margins(y=0.12)
    return svg_image(figure)


def budget_plot(result: RunFields) -> str:
    """Each priced plan's return against its cost, beside the log's and the budget."""
    budget = result.budget
    assert budget
    figure, axes = new_figure(3.3)
    plans = [plan for plan in budget.plans if None not in (known(plan.mean_cost), known(plan.mean_return))]
    axes.plot(*np.reshape([(plan.mean_cost, plan.mean_return) for plan in plans], (-1, 2)).T, ".-", color=_INK)
    for plan in plans:
        place, kept = np.array([[plan.mean_cost], [plan.mean_return]]), plan.price == budget.price
        if returns := plan.mean_return_interval:
            axes.vlines(place[0], *returns, color=_OURS if kept else _INK, alpha=1 if kept else 0.25)
        if kept:
            axes.hlines(place[1], *(plan.mean_cost_interval or place[[0, 0], 0]), color=_OURS)
            axes.plot(*place, "*", color=_OURS, markersize=18, markeredgecolor="white", zorder=3)
    if isinstance(cost := (log := result.comparators[0]).mean_cost, float) and isinstance(log.mean_return, float):
        axes.plot(cost, log.mean_return, "s", color=COLOURS[None])
    axes.axvline(budget.limit, color=COLOURS[False], linestyle="--")
    axes.set(xlabel="Cost of an episode, estimated", ylabel="Return, estimated")
    return svg_image(figure)


def returns_plot(result: Assessed) -> str:
    histogram = result.dataset.return_histogram
    figure, axes = new_figure(2.5)
    axes.stairs(histogram.counts, histogram.edges, fill=True, color="#98a2b3")
    if isinstance(result.dataset.mean_return, Unknown):
        axes.set(xlabel="Sum of a logged segment's rewards", ylabel="Segments")
    else:
        axes.set(xlabel="Return of a logged episode", ylabel="Episodes")
        if (ours := comparable_return(result)) is not None:
            axes.axvline(ours, color=_OURS, linewidth=2)
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return svg_image(figure)


def spectrum_plot(result: Assessed) -> str:
    values, ridge = result.coverage.spectrum, result.coverage.ridge
    figure, axes = new_figure(2.2)
    last = max(result.rank, len(values))
    ranks = [1 + index * (last - 1) / max(len(values) - 1, 1) for index in range(len(values))]
    axes.plot(ranks, [max(value, ridge / 100) for value in values], ".-", color=_INK, markersize=4, linewidth=1)
    axes.axhline(ridge, color=COLOURS[False], linestyle=":")
    axes.set(yscale="log", xlabel="Direction", ylabel="Eigenvalue / mean")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return svg_image(figure)


def estimates_plot(result: EvaluationFields) -> str:
    """Each policy's estimate, against the truth if that is known."""
    figure, axes = new_figure(3.3)
    rows = ranked(result)
    for index, row in enumerate(rows, start=1):
        x, y = known(row.discounted_return) if result.accuracy else index, known(row.estimates.combined)
        if x is not None and y is not None:
            _marker(axes, x, y, known(row.estimates.combined_interval), known(row.covered), index)
    if result.logging_policy and (own := known(result.logging_policy.discounted_return)) is not None:
        axes.axhline(own, color=_OURS, linewidth=1.2)
    axes.set(xlabel="True discounted return" if result.accuracy else "", ylabel="Estimate")
    if result.accuracy:
        axes.axline(
            (next(filter(None, (known(row.discounted_return) for row in rows)), 0),) * 2,
            slope=1,
            color=_INK,
            linestyle=":",
            linewidth=0.8,
        )
    else:
        axes.set_xticks([])
    axes.margins(0.1)
    return svg_image(figure)


def curve_plot(result: ExplorationFields) -> str:
    figure, axes = new_figure(3.0)
    episodes = [point.episodes for point in result.curve]
    for key, colour in (("mixture_return", "#98a2b3"), ("last_return", _OURS)):
        axes.plot(episodes, [getattr(point, key) for point in result.curve], ".-", color=colour, markersize=3)
    axes.set(xlabel="Episodes used", ylabel="Mean return")
    return svg_image(figure)


def profile_plot(board: Fields) -> str:
    """The performance profiles of the leading algorithms, in the palette's order."""
    figure, axes = new_figure(3.2)
    for row, colour in zip((row for row in board["algorithms"] if row["rank"]), PALETTE, strict=False):
        axes.plot(board["profile_thresholds"], [100 * share for share in row["profile"]], color=colour)
    axes.set(xlabel="Score", ylabel="% of runs above it", ylim=(0, 102))
    return svg_image(figure)


def compute_plot(board: Fields) -> str:
    figure, axes = new_figure(3.2)
    for index, (row, colour) in enumerate(zip(board["algorithms"], PALETTE, strict=False), start=1):
        if row["seconds"]:
            _marker(axes, row["seconds"], row["interquartile_mean"], row["interval"], True, index, colour)
    axes.set(xlabel="Mean seconds to fit", ylabel="Interquartile mean")
    axes.margins(0.12)
    axes.set_xlim(left=0)
    return svg_image(figure)


def colour_of(row: Verdict) -> str:
    return COLOURS[known(row.covered)]


def heat(cell: MatrixCell) -> str:
    """A matrix cell's colour: full at 1,000 times the floor, or with every step outside the data."""
    if cell.covered is not False:
        return f"{colour_of(cell)}38"
    depth = max(min(math.log10(cell.times_floor or math.inf) / 3, 1), cell.unsupported_mass)
    return f"{COLOURS[False]}{round(30 + 130 * depth):02x}"


def _condition_axis(axes: Axes, left: float, limit: float, right: float) -> None:
    """Make the x axis one of Ĉ, shaded up to the limit for a covered policy."""
    axes.set(xscale="log", xlim=(left, right), xlabel="Estimated condition number Ĉ")
    axes.axvspan(left, limit, color=COLOURS[True], alpha=0.08, linewidth=0)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if right < 100 * left else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda tick, _: f"{tick:,.6g}" if tick < 1e5 else f"{tick:.0e}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _marker(
    axes: Axes, x: float, y: float, ends: Sequence[float] | None, covered: bool | None, index: int, colour: str = ""
) -> None:
    colour = colour or COLOURS[covered]
    if ends:
        axes.plot([x, x], ends, color=colour, linewidth=1.5)
    shape = _SHAPES[covered]
    size, name = 15 - 2 * (shape == "D"), f"marker-{index}"
    axes.plot(x, y, shape, color=colour, markersize=size, markeredgecolor="white", zorder=3, clip_on=False, gid=name)
    axes.text(
        x,
        y,
        str(index),
        color="white",
        ha="center",
        va="center_baseline",
        weight="bold",
        size=9,
        zorder=4,
        gid=f"{name}-label",
    )


def _separate_markers(figure: Figure, axes: Axes) -> None:
    """Move each numbered marker that would hide another to the nearest free place, with a line to its true one."""
    markers = [line for line in axes.lines if line.get_gid()]
    if len(markers) < 2:
        return
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    to_points = axes.transData + Affine2D().scale(72 / figure.dpi)
    places = np.vstack([to_points.transform(np.asarray(marker.get_xydata())) for marker in markers])
    box = axes.bbox.get_points() * 72 / figure.dpi
    labels = [text for text in axes.texts if text.get_gid()]
    for marker, label, place, free in zip(markers, labels, places, free_places(places, box), strict=True):
        if (free != place).any():
            true, (x, y) = label.get_position(), to_points.inverted().transform(free)
            axes.plot([true[0], x], [true[1], y], color=marker.get_color(), linewidth=0.7)
            axes.plot(*true, ".", color=marker.get_color(), markersize=4)
            marker.set_data([x], [y])
            label.set_position((x, y))


def free_places(places: Array, box: Array) -> Array:
    """A place for each marker, as near its own as leaves room for the earlier ones. In points, as (markers, 2).

    A marker that moves stays within the `box`, whose rows are its lowest and highest corner. It moves sideways by
    choice, since the height is the figure that readers compare.
    """
    steps = np.mgrid[-12:13, -8:9].reshape(2, -1).T
    offsets = _MARKER_ROOM * steps[np.argsort(np.hypot(steps[:, 0], 1.6 * steps[:, 1]), kind="stable")]
    chosen = places.copy()
    for index in range(1, len(places)):
        options = places[index] + offsets
        inside = ((options >= box[0] + _MARKER_ROOM / 2) & (options <= box[1])).all(axis=1) | ~offsets.any(axis=1)
        clear = np.abs(options[:, None] - chosen[:index]).max(axis=2).min(axis=1) >= _MARKER_ROOM - 1e-6
        chosen[index] = options[np.argmax(inside & clear)]
    return chosen


def new_figure(height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained", facecolor="none", edgecolor="none")
    axes = figure.add_subplot(facecolor="none")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#98a2b3")
    axes.tick_params(which="both", color="#98a2b3", labelcolor=_INK)
    return figure, axes


def svg_image(figure: Figure) -> str:
    """The figure as an address for an `img`."""
    _separate_markers(figure, figure.axes[0])
    svg = io.BytesIO()
    FigureCanvasSVG(figure).print_svg(svg, metadata={"Date": None, "Creator": None})  # `savefig` would draw it twice
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
