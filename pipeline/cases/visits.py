"""Telling the name of a visit from that of a patient, and putting visits in order."""

import calendar
import re
from collections.abc import Callable, Iterable
from datetime import date

from glioseg.pipeline.cases.published import PUBLISHED_PATIENTS, published_visit
from glioseg.transforms.core.errors import InputError

_MONTHS = {name.lower(): n for n, name in enumerate(calendar.month_abbr) if name}
_MONTH = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_GAP = r"[-_./ ]"
_YEAR = r"(?:19|20|21)\d\d"
_YEAR_FIRST = rf"(?<!\d)({_YEAR}){_GAP}?(0[1-9]|1[0-2]){_GAP}?(0[1-9]|[12]\d|3[01])"
_YEAR_LAST = rf"(?<!\d)([0-3]?\d)[-_./]([0-3]?\d)[-_./]({_YEAR})(?!\d)"
_YEAR_LAST_PACKED = rf"(?<!\d)([0-3]\d)([0-3]\d)({_YEAR})(?!\d)"
# Dates that must not be taken for plain numbers, though some can't be read, as 03.04.21 can't.
_ANY_DATE = (
    rf"{_YEAR_FIRST}|{_YEAR_LAST_PACKED}|\d[-_./]{_YEAR}(?!\d)|(?<!\d)\d\d?([-./]\d\d?){{2}}"
)
_TCIA_STUDY = r"\d\d-\d\d-\d{4}-.*-\d{5}"  # its month comes first
_SPELLED_DATE = rf"(?<![a-z])(?:([0-3]?\d){_GAP}?)?({_MONTH}){_GAP}?({_YEAR})(?!\d)"
_DAYS = {"d(?:ays?)?": 1, "w(?:eeks?|ks?)?": 7, "m(?:onths?|os?)?": 30.44, "y(?:ears?|rs?)?": 365}
# Stages of care, earliest first. Numbered visits come after all but the last.
_STAGES = (
    rf"screening|base{_GAP}?line|bl|initial|first|diagnosis|before|primary"
    rf"|pre{_GAP}?(?:op(?:erative)?|surgery|treatment|tx)|pre$",
    rf"intra{_GAP}?op(?:erative)?",
    rf"post{_GAP}?(?:op(?:erative)?|surgery)|pre{_GAP}?rt",
    rf"mid{_GAP}?rt",
    rf"post{_GAP}?(?:rt|treatment|tx)|post$|after|second",
    rf"follow{_GAP}?up|fu|third",
    r"recurrence|progression|relapse|final|last",
)
_FOLLOW_UP = 5
_UNIT = r"days?|weeks?|wk|months?|mo|years?|yr"
_COUNTED = rf"visit|ses(?:sion)?|time{_GAP}?(?:point)?|tp|{_UNIT}"
# These are a visit wherever they stand.
_VISIT = (
    rf"(?:{_COUNTED}){_GAP}?\d+|\d+{_GAP}?(?:{_UNIT})|base{_GAP}?line|recurrence"
    rf"|(?:follow{_GAP}?up|fu)(?:{_GAP}?\d+)?"
    rf"|(?:pre|intra|mid|post){_GAP}?(?:op(?:erative)?|rt|treatment|surgery)"
    rf"|{_YEAR_FIRST}(?=\d{{6}}|\D|$)|{_YEAR_LAST}|{_SPELLED_DATE}"
)
_STAGE = r"pre|post|before|after|initial|first|second|third|bl|v\d"
_SHORT = r"[vtmw]\d{1,3}"  # a visit's number, unless it is a patient's
_PERSON = rf"(?:p|pt|pat|pa[tz]ient|case|sub|subj|subject){_GAP}?\d+"


def split_visit(name: str) -> tuple[str, str]:
    """Return the patient's part of a case's id and the visit's, which is empty if it has none.

    Example:
        >>> split_visit("p1_week-013"), split_visit("MRI_2021-03-04")
        (('p1', 'week-013'), ('MRI_2021-03-04', ''))
    """
    if published := published_visit(name):
        return published
    patterns = (
        rf"(?P<patient>.*?[^\W_]){_GAP}+(?P<visit>(?:{_VISIT})(?:\d{{6}})?(?:{_GAP}.*)?|{_STAGE})",
        rf"(?P<patient>.*\d){_GAP}(?P<visit>{_SHORT}|(?:scan|mri?|exam|study){_GAP}?\d\d?)",
        rf"(?P<patient>{_PERSON}){_GAP}(?P<visit>\d\d?)",
        rf"(?P<visit>{_VISIT}|{_STAGE}){_GAP}(?P<patient>{_PERSON})",
    )
    for pattern in patterns:
        found = re.fullmatch(pattern, name, re.IGNORECASE)
        if found and not _is_generic(found["patient"]):
            return found["patient"], found["visit"]
    return name, ""


def _is_generic(name: str) -> bool:
    generic = r"(mri?|brain|head|scans?|images?|img|case|patient|pat|subject|study|exam|[\W_])*"
    return bool(re.fullmatch(generic, name, re.IGNORECASE))


def is_visit(name: str) -> bool:
    """Tell whether a whole name is a visit's, as `week-013`, `post` and `2021-03-04` are."""
    kind = rf"(?:(?:mri?|scan|study|exam){_GAP}?)?"
    pattern = rf"{kind}(?:{_VISIT})[-_. \d]*|ses-.+|{_STAGE}|t\d"
    return bool(re.fullmatch(pattern, name, re.IGNORECASE))


def has_date(name: str) -> bool:
    """Tell whether a name holds a date in figures."""
    return bool(re.search(_ANY_DATE, name))


def is_person(name: str) -> bool:
    """Tell whether a name is by its form a patient's, as `p1`, `sub-07` and `TCGA-02-0006` are."""
    pattern = rf"{_PERSON}(?:[\W_].*)?|sub-[^\W_]+|{PUBLISHED_PATIENTS}"
    return bool(re.fullmatch(pattern, name, re.IGNORECASE))


def visit_span(name: str, start: int = 0) -> range:
    """Return the characters of the first visit that a name holds from `start` on, if any."""
    found = re.compile(rf"(?<![^\W_])(?:{_VISIT})(?![a-z])", re.IGNORECASE).search(name, start)
    return range(*found.span()) if found else range(0)


def in_visit_order(visits: Iterable[str]) -> list[str]:
    """Return one patient's visits from first to last, by their dates, stages or numbers.

    An empty name is the first visit. Spelling never decides: where the names don't settle the
    order, as with `left` and `right`, or `03-04-2021` and `04-03-2021`, an InputError says so.

    Example:
        >>> in_visit_order(["week-13", "1 year", "baseline", "week-2"])
        ['baseline', 'week-2', 'week-13', '1 year']
    """
    names = list(visits)
    if len(names) < 2:
        return names
    by_date = [_ordered(names, lambda name, first=first: _dated(name, first)) for first in (1, 2)]
    orders = {order for order in by_date if order}
    if not any(map(has_date, names)):
        orders = orders or {order for order in [_ordered(names, _staged)] if order}
    if len(orders) != 1:
        raise InputError(
            f"Nothing tells the order of the visits {', '.join(map(repr, names))}. Number them, "
            "or date them as in 2021-03-24, in their names or in a CSV file's `visit` column."
        )
    return list(orders.pop())


_Key = tuple[float, ...]


def _ordered(names: list[str], key: Callable[..., _Key | None]) -> tuple[str, ...] | None:
    keys = {name: found for name in names if (found := key(name.lower())) is not None}
    settled = len(set(keys.values())) == len(names)
    return tuple(sorted(names, key=keys.__getitem__)) if settled else None


def _dated(name: str, day_group: int) -> _Key | None:
    """Return the date in a name, and any numbers after it. `day_group` is 1 for day first."""
    if found := re.search(_YEAR_FIRST, name):
        year, month, day = map(int, found.groups())
    elif found := re.search(_YEAR_LAST, name) or re.search(_YEAR_LAST_PACKED, name):
        day_group = 2 if re.fullmatch(_TCIA_STUDY, name) else day_group
        year, month, day = int(found[3]), int(found[3 - day_group]), int(found[day_group])
    elif found := re.search(_SPELLED_DATE, name):
        year, month, day = int(found[3]), _MONTHS[found[2][:3]], int(found[1] or 1)
    else:
        return None
    try:
        return date(year, month, day).toordinal(), *_numbers(name[found.end() :])
    except ValueError:
        return None


def _staged(name: str) -> _Key | None:
    """Return the stage of care, and then the numbers, in days where they have a unit."""
    text = name.removeprefix("ses-")
    stages = (n for n, words in enumerate(_STAGES) if re.search(_word(words), text))
    stage, numbers = next(stages, None), _numbers(text)
    for unit, days in _DAYS.items():
        if found := re.search(rf"(\d+){_GAP}?{_word(unit)}|{_word(unit)}{_GAP}?(\d+)", text):
            elapsed = int(found[1] or found[2]) * days
            return (0, -elapsed) if stage == 0 else (_FOLLOW_UP, elapsed, *numbers)
    if not text:
        return (-1,)
    if stage is None:
        return (_FOLLOW_UP, *numbers) if numbers else None
    return stage, *numbers


def _word(pattern: str) -> str:
    return rf"(?<![a-z])(?:{pattern})(?![a-z])"


def _numbers(text: str) -> _Key:
    return tuple(int(digits) for digits in re.findall(r"\d{1,18}", text))
