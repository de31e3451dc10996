"""Self-contained pages, made from results alone."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from offline_lowrank.report import (
    advice,
    card,
    commands,
    costs,
    evaluation,
    formatting,
    frontier,
    lacks,
    notes,
    phrases,
    plots,
    words,
)
from offline_lowrank.results.kinds import Reported
from offline_lowrank.unknown import Unknown


def render(result: Reported) -> str:
    return template("report" if result.kind in ("run", "coverage") else result.kind).render(result=result)


@cache
def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("offline_lowrank.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": formatting.number, "percent": formatting.percent}
    environment.filters |= {"ratio": phrases.ratio}
    environment.tests |= {"known": lambda value: not isinstance(value, Unknown)}
    modules = advice, card, commands, costs, evaluation, frontier, lacks, notes, phrases, plots, words
    environment.globals |= {module.__name__.rpartition(".")[2]: module for module in modules}
    return environment.get_template(f"{name}.html")
