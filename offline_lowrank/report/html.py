"""`report.html`: one self-contained page, made from a result alone."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from offline_lowrank.report import plots, words


def render(result: words.Fields) -> str:
    environment = Environment(
        loader=PackageLoader("offline_lowrank.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = words.number
    environment.globals |= {"words": words, "plots": plots}
    name = result["kind"] if result["kind"] in ("evaluation", "matrix", "exploration") else "report"
    return environment.get_template(f"{name}.html").render(result=result)
