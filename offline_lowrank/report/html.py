"""Self-contained pages, made from results alone."""

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from offline_lowrank.report import advice, formatting, frontier, lacks, plots, words


def render(result: words.Fields) -> str:
    return template("report" if result["kind"] in ("run", "coverage") else result["kind"]).render(result=result)


def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("offline_lowrank.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": formatting.number, "percent": formatting.percent}
    environment.globals |= {"advice": advice, "frontier": frontier, "lacks": lacks, "plots": plots, "words": words}
    return environment.get_template(f"{name}.html")
