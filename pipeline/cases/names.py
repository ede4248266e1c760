"""What a file's name says: what it holds, whose it is, and what was done to it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import takewhile

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.published import is_lettered_id, read_published
from glioseg.pipeline.cases.visits import is_visit, visit_span
from glioseg.pipeline.cases.vocabulary import has_digit, has_word, is_word
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.sequences import (
    is_acquisition_word,
    is_sequence_word,
    other_kind,
    sequence_in,
    sequence_of_word,
    words,
)

# A file's role is one of these, or its sequence.
LABEL, PREDICTION, OTHER, UNNAMED = "label", "prediction", "other", "unnamed"

_Tokens = Sequence[re.Match[str]]


@dataclass(frozen=True)
class Name:
    """A name, taken apart around the words that describe the file.

    Attributes:
        lead, tail: what is left in front of those words and behind them. Both are empty if only
            its folder says whose the file is.
        literal: the name less only the words for its role. Cases' ids keep such words as `bias`
            where all their files have them.
        remark: a sentence on why the role is OTHER or UNNAMED, if the name gives a reason.
        exact: the name follows a published layout, so the owner is certain.
    """

    text: str
    role: str
    lead: str = ""
    tail: str = ""
    literal: str = ""
    remark: str = ""
    exact: bool = False

    @property
    def owner(self) -> str:
        """Return the part of the name that tells this case's files from another's."""
        return "_".join(filter(None, (self.lead, self.tail)))


@lru_cache(2**10)
def role_in(text: str) -> tuple[str, str]:
    """Return the role that a name, or a column's title, speaks of; and a remark for `Name`."""
    parts = words(text)
    is_mask = has_word(vocab.MASK, parts)
    of_brain = r"\b(brain|bet|hdbet|head|skull) ?masks?\b|\bmask (brain|bet|head|skull)\b"
    last = takewhile(lambda word: not (word.isdecimal() or sequence_of_word(word)), reversed(parts))
    if has_word(vocab.ANATOMY, last) or re.search(of_brain, " ".join(parts)):
        return OTHER, "By its name, it is a mask of the brain or of its tissues, not of a tumour."
    if has_word(vocab.PREDICTION, parts):
        return PREDICTION, "By its name, it is a prediction, which is no truth."
    is_numbered = any(has_digit(word) and not describes_scan(word) for word in parts)
    if has_word(vocab.TEMPLATE, parts[:1]) and not is_numbered:
        return OTHER, "By its name, it is a template, not a patient's scan."
    if is_mask:
        return LABEL, ""
    if kind := other_kind(text):
        return OTHER, f"By its name, it is {kind}."
    try:
        return sequence_in(text) or UNNAMED, ""
    except InputError as error:
        return UNNAMED, str(error)


@lru_cache(2**14)
def read_name(text: str, shared: int = 0) -> Name:
    """Read a file's name without its ending, or a folder's.

    Args:
        shared: how many of its first words are known to be the owner's.

    Example:
        >>> name = read_name("p1_T1_post_bias")
        >>> name.role, name.owner
        ('t1ce', 'p1')
    """
    owner, description = read_published(text) or ("", "")
    if description and not _begins_with_visit(description):
        role, remark = role_in(description)
        return Name(text, role, owner, literal=owner, remark=remark, exact=True)
    tokens = list(re.finditer(r"[^\W_]+", text))
    role, remark = role_in(text[tokens[shared].start() :] if shared else text)
    if is_lettered_id(text) or (role == UNNAMED and vocab.are_initials(text)):
        return Name(text, UNNAMED, text, literal=text)
    parts = [token[0].lower() for token in tokens]
    anchor = _anchor(parts, role)
    literal = "_".join(filter(None, _around(tokens, anchor, _names_role, shared)))
    if anchor == len(parts):
        literal = text
        tokens = list(re.finditer(r"[^\W_]+", re.sub(r"(?<=.)_000\d$", "", text)))  # nnU-Net's
        anchor = len(tokens)
    describes = _DESCRIBES.get(role, describes_scan)
    lead, _ = _around(tokens, anchor, describes, shared)
    if role in (LABEL, PREDICTION):  # as in mask_p1_flair
        lead = re.sub(rf"(?i)^(({vocab.MASK}|{vocab.PREDICTION})[\W_]+)+", "", lead)
    return Name(text, role, lead, _tail(tokens[anchor + 1 :], describes), literal, remark)


def _begins_with_visit(description: str) -> bool:
    """Tell `sub-1_baseline_flair`, which only looks like BIDS, from the real thing."""
    first = description.partition("_")[0]
    return 0 in visit_span(description) or (is_visit(first) and not sequence_of_word(first.lower()))


def _anchor(parts: Sequence[str], role: str) -> int:
    """Return the place of the word that gives the role, or the number of words if none does."""
    sure = [
        n for n, word in enumerate(parts) if sequence_of_word(word) or is_word(vocab.MASK, word)
    ]
    if sure:
        return sure[-1]
    hints = (n for n, word in enumerate(parts) if role != UNNAMED and role_in(word)[0] == role)
    return next(hints, len(parts))


def _around(
    tokens: _Tokens, anchor: int, describes: Callable[[str], bool], shared: int
) -> tuple[str, str]:
    """Return the text on each side of the run of describing words around the anchor."""
    parts, first, last = [token[0].lower() for token in tokens], anchor, anchor + 1
    while first and describes(word := parts[first - 1]):
        # In front, these tell patients or visits apart: patient_c_flair, p1_post_flair.
        qualifies = (
            first < anchor and is_sequence_word(parts[first]) and not sequence_of_word(parts[first])
        )
        is_owner = not qualifies and (word == "c" or (first > 1 and word in ("pre", "post", "no")))
        if is_owner or (first <= shared and is_sequence_word(word)):
            break
        first -= 1
    while last < len(parts) and describes(parts[last]):
        last += 1
    text = tokens[0].string if tokens else ""
    before = text[: tokens[first].start()] if first < len(tokens) else text
    after = text[tokens[last - 1].end() :] if last < len(tokens) else ""
    # Brackets that are cut open, as in `p1 (FLAIR)`, go with the words that they held.
    return before.rstrip("([").strip(" _-.") if first else "", after.lstrip(")]").strip(" _-.")


def _tail(tokens: _Tokens, describes: Callable[[str], bool]) -> str:
    """Return the words behind the role that don't describe the file; a visit's always stay."""
    visit = visit_span(tokens[0].string, tokens[0].start()) if tokens else range(0)
    runs: list[list[re.Match[str]]] = [[]]
    previous = ""
    for token in tokens:
        word = token[0].lower()
        is_target = is_word(vocab.CONNECTORS, previous)  # the space that it was aligned to
        # Once the owner has begun, as in flair_p1_post, words of contrast are part of it.
        goes_on = runs[-1] and is_sequence_word(word)
        if token.start() in visit or goes_on or not (describes(word) or is_target):
            runs[-1].append(token)
        else:
            runs.append([])
        previous = word
    return "_".join(run[0].string[run[0].start() : run[-1].end()] for run in runs if run)


@cache
def _names_role(word: str) -> bool:
    return is_sequence_word(word) or is_word(f"{vocab.MASK}|{vocab.PLAIN}", word)


@cache
def describes_scan(word: str) -> bool:
    """Tell whether a lower-case word in a scan's name describes it, and so names no one."""
    known = is_word(f"{vocab.DESCRIBING}|{vocab.TUMOUR}", word)
    return known or is_sequence_word(word) or is_acquisition_word(word)


@cache
def describes_mask(word: str) -> bool:
    """Tell the same of a word in any other file's name."""
    return describes_scan(word) or is_word(vocab.OF_A_MASK, word)


_DESCRIBES: dict[str, Callable[[str], bool]] = {
    LABEL: describes_mask,
    PREDICTION: describes_mask,
    UNNAMED: lambda word: describes_mask(word) or is_word(vocab.SERIES, word),
    OTHER: lambda word: describes_mask(word) or bool(other_kind(word)),
}


def without_mask_words(text: str) -> str:
    """Return a mask's name without such words as `_seg`, `_pred` and `_corrected` at its ends."""
    word = rf"(?:{vocab.MASK}|{vocab.PREDICTION}|{vocab.CORRECTED}|output|out|tumou?r|nii|gz)"
    return re.sub(rf"(?i)^({word}([_. -]|$))+|([_. -]{word})+$", "", text)
