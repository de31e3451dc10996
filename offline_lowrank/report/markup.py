"""Tables in Markdown, LaTeX and CSV. Users' names stay text in each."""

import re
import unicodedata

from offline_lowrank.report.tables import Table, Text

_LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]*-"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "Ĉ": r"$\hat C$", "∞": r"$\infty$", "±": r"$\pm$"}
WITHIN_PAGE = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308", "`'^~\"", strict=True))


def markdown_section(table: Table) -> str:
    return f"\n## {markdown_text(table.title)}\n\n{markdown_text(table.caption)}\n\n{markdown_rows(table)}"


def markdown_rows(table: Table) -> str:
    rows = [list(map(markdown_text, table.headings)), ["---", *["---:"] * (len(table.headings) - 1)]]
    rows += [list(map(_inline, row)) for row in table.rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def latex_text(text: str) -> str:
    """ASCII that any engine sets: a letter beyond the common accents is given by its code point."""

    def written(mark: str) -> str:
        if mark in _LATEX or " " <= mark <= "~":
            return _LATEX.get(mark, mark)
        base, *accents = list(unicodedata.normalize("NFD", mark))
        if base.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
            return f"\\{_ACCENTS[accents[0]]}{{{base}}}"
        return f"(U+{ord(mark):04X})"

    return "".join(map(written, " ".join(text.split())))


def latex_cell(cell: Text) -> str:
    main = rf"\textbf{{{latex_text(cell.main)}}}" if cell.style == "best" else latex_text(cell.main)
    return rf"{main} {{\tiny {latex_text(cell.detail)}}}" if cell.detail else main


def csv_text(name: str) -> str:
    """A name as a CSV cell, with an apostrophe before one that a spreadsheet would run as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) or name.startswith(("\t", "\r")) else name


def markdown_text(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|#~$!]", r"\\\g<0>", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _inline(cell: Text) -> str:
    main = f"**{markdown_text(cell.main)}**" if cell.style == "best" else markdown_text(cell.main)
    return f"{main} ({markdown_text(cell.detail)})" if cell.detail else main
