"""A table's column as labels, and whether it is labels or numbers. A column's index holds its rows' numbers."""

import re
import unicodedata
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from offline_lowrank.arrays import Array
from offline_lowrank.data.schema import Label
from offline_lowrank.data.sources.folders import by_numbers
from offline_lowrank.data.sources.tables.text import LIST, are_flags
from offline_lowrank.errors import InputError

Cells: TypeAlias = "pd.Series[Any]"

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "?")
"""Among numbers these are blanks. Among labels they are labels, as an action called "none" is."""
FEW_LEVELS = 20

_SAMPLE = 2000
_SIGN = r"[-+−–(<>~≈≤≥' ]*"
_DIGITS = r"(\d+([.,_'’\s]\d{3}|,\d\d(?=,))*([.,]\d*)?|[.,]\d+)(e[-+−]?\d+)?"
_CURRENCY = r"([a-z]{0,3}[$¢-¥֏؋৳฿៛₠-⃀﷼＄￥]|rs\.?|rp\.?|kr\.?|(?-i:[A-Z]{3})(?=\s|\d+[.,]\d))\s*"
_NUMBER = re.compile(rf"{_SIGN}{_DIGITS}[-+) ]*|[-+]?inf(inity)?", re.IGNORECASE)
_AMOUNT = re.compile(
    rf"{_SIGN}({_CURRENCY}|\D{{1,6}}\s(?=[-−]?\d[\d,.]*[.,]\d))?{_SIGN}{_DIGITS}\s*(\D{{1,20}}|[a-z/]{{1,6}}[23])?",
    re.IGNORECASE,
)
"""A number with a currency before it or a unit after it."""
_WHOLE_WITH_WORDS = re.compile(r"[<>≤≥]? ?\d+[%+]? ?[^\W\d_]\D*")
_LIST_OF_NUMBERS = re.compile(rf"(?=.*(\d|true|false|nan|\[\]))({LIST})|(\[\s*){{8}}", re.IGNORECASE | re.DOTALL)
"""Of a sampled entry, which is cut short, and so may end before a deep list's first number."""


def holds_labels(column: Cells) -> bool:
    """Whether it is labels, and not numbers, flags or lists. Numbers that are mistyped or have a unit are not labels.

    Codes with leading zeros are, and so are a few repeated whole numbers with words, such as `12 months`.
    """
    if not (texts := sample(column)):
        return False
    if are_flags({text.casefold() for text in texts}):
        return not are_flags({str(each).strip().casefold() for each in column.dropna().unique()} - set(MISSING))
    distinct = set(texts)
    if all(text.isdecimal() for text in distinct):
        return any(text[0] == "0" and len(text) > 1 for text in distinct)
    plain = {text for text in distinct if _NUMBER.fullmatch(text) or _LIST_OF_NUMBERS.match(text)}
    amounts = {text for text in distinct - plain if _AMOUNT.fullmatch(text)}
    few = len(distinct) <= min(FEW_LEVELS, len(texts) / 2) and all(map(_WHOLE_WITH_WORDS.fullmatch, amounts))
    numeric = plain if few and len(plain) <= 1 else plain | amounts
    return sum(text in numeric for text in texts) < len(texts) / 2


def holds_lists(column: Cells) -> bool:
    """Whether its first entry is a list, or text that spells one."""
    first = column.iloc[column.notna().to_numpy().argmax()]
    return bool(re.match(LIST, first.strip())) if isinstance(first, str) else pd.api.types.is_list_like(first)


def sample(column: Cells) -> list[str]:
    """Some of its entries from all over as text, without blanks. Typed numbers and lists give none."""
    if pd.api.types.is_numeric_dtype(column):
        return []
    if len(present := column.iloc[:: 1 + len(column) // _SAMPLE].dropna()) < min(len(column), _SAMPLE) / 10:
        present = column.dropna()
    if len(present) and pd.api.types.is_list_like(present.iloc[0]):
        return []
    texts = [str(entry).strip()[:100] for entry in present.iloc[:: 1 + len(present) // _SAMPLE].tolist()]
    return [text for text in texts if text.casefold() not in MISSING]


def labels(column: Cells) -> tuple[Array, list[Label]]:
    """Each row's place among the distinct labels, which are in natural order. A blank is None, and comes last.

    Text becomes numbers only if each is written as Python would write it, so that no two merge and none changes.
    """
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise InputError(f"The column {column.name} holds lists, which cannot be labels.") from error
    found = [as_label(each) for each in distinct.tolist()] + [None] * bool((codes < 0).any())
    if all(not isinstance(each, str) or re.fullmatch(r"0|-?[1-9][0-9]{0,17}", each) for each in found):
        found = [int(each) if isinstance(each, str) else each for each in found]
    elif all(not isinstance(each, str) or _is_float(each) for each in found):
        found = [as_label(float(each)) if isinstance(each, str) else each for each in found]
    levels = sorted(set(found), key=natural_order)
    places = {level: place for place, level in enumerate(levels)}
    return np.array([places[each] for each in found], np.int64)[codes], levels


def natural_order(label: Label) -> tuple[int, float, str]:
    """A key under which "run 2" comes before "run 10", and a blank last."""
    if isinstance(label, str):
        return 1, 0, by_numbers(label)
    return (2, 0, "") if label is None else (0, label, "")


def row_of(column: Cells, mask: Array) -> object:
    """The number of the first row in the mask."""
    return column.index[int(mask.argmax())]


def as_label(value: Any) -> Label:
    if isinstance(value, float) and np.isfinite(value):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else unicodedata.normalize("NFC", str(value)).strip("\0").strip() or None


def _is_float(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+\.[0-9]+", text)) and repr(float(text)) == text
