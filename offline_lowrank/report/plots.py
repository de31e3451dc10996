"""The report's figures, as SVG images. They hold numbers only: users' names stay in the HTML."""

import base64
import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from offline_lowrank.report.words import Fields

COLOURS = {True: "#13795b", False: "#b4431c", None: "#667085"}
_INK, _OURS = "#344054", "#1d4ed8"


def coverage_plot(result: Fields) -> str:
    """Suboptimality against Ĉ or, where there are no values, each comparator's Ĉ alone."""
    rows = result["comparators"]
    valued = result["mean_return"] is not None
    figure, axes = _figure(3.3 if valued else 1.3 + 0.35 * len(rows))
    finite = [row["condition_number"] for row in rows if row["condition_number"]]
    limit = result["coverage"]["threshold"] * (result["coverage"]["floor"]["condition_number"] or 1)
    left, largest = min([*finite, limit]) / 1.6, max([*finite, limit])
    beyond = largest * max(2.5, (largest / left) ** 0.12)
    any_infinite = len(finite) < len(rows)
    right = beyond * (beyond / left) ** 0.06 if any_infinite else largest * (largest / left) ** 0.12
    axes.set(xscale="log", xlim=(left, right), xlabel="Estimated condition number Ĉ")
    axes.axvspan(left, limit, color=COLOURS[True], alpha=0.08, linewidth=0)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda tick, _: f"{tick:,.6g}" if tick < 1e5 else f"{tick:.0e}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    if any_infinite:
        axes.text(beyond, 1.01, "∞", transform=axes.get_xaxis_transform(), ha="center", fontsize=14, color=_INK)
        axes.axvline(beyond, color=_INK, linestyle=":", linewidth=0.8)
    if valued:
        axes.axhline(0, color=_OURS, linewidth=1.2)
        axes.set_ylabel("Suboptimality")
    else:
        axes.set_yticks([])
    for index, row in enumerate(rows, start=1):
        x, y = row["condition_number"] or beyond, row["suboptimality"] if valued else -index
        if y is None:
            continue
        colour = COLOURS[row["covered"]]
        if ends := row["suboptimality_interval"]:
            axes.plot([x, x], ends, color=colour, linewidth=1.5)
        axes.plot(
            x, y, "o" if row["covered"] else "s", color=colour, markersize=15, markeredgecolor="white", zorder=index + 2
        )
        axes.text(
            x,
            y,
            str(index),
            color="white",
            ha="center",
            va="center_baseline",
            weight="bold",
            fontsize=9,
            zorder=index + 2.5,
        )
    axes.margins(y=0.15 if valued else 0.3)
    return _image(figure)


def returns_plot(result: Fields) -> str:
    histogram = result["dataset"]["return_histogram"]
    figure, axes = _figure(2.5)
    axes.stairs(histogram["counts"], histogram["edges"], fill=True, color="#98a2b3")
    if result["dataset"]["mean_return"] is None:
        axes.set(xlabel="Sum of a logged segment's rewards", ylabel="Segments")
    else:
        axes.set(xlabel="Return of a logged episode", ylabel="Episodes")
        if result["mean_return"] is not None:
            axes.axvline(result["mean_return"], color=_OURS, linewidth=2)
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return _image(figure)


def _figure(height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#98a2b3")
    axes.tick_params(which="both", color="#98a2b3", labelcolor=_INK)
    return figure, axes


def _image(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
