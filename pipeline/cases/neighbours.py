"""Reading the names in one folder, each in the light of the others."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.names import UNNAMED, Name, read_name, role_in
from glioseg.pipeline.cases.vocabulary import has_digit, has_word, skeleton
from glioseg.transforms.core.sequences import sequence_of_word, words


def read_names(texts: Iterable[str]) -> dict[str, Name]:
    """Read one folder's names, given without their endings.

    What several sequences' names begin or end with is part of no sequence's name: beside
    `p1_t1_flair` and `p1_t1_t2`, the first `t1` is a time point.
    """
    fronts = {text: _front(text) for text in texts}
    company: dict[tuple[str, ...], set[str | None]] = defaultdict(set)
    for front, sequence in fronts.values():
        company[front] |= {sequence} - {None}
    names = []
    for text, (front, _) in fronts.items():
        needed = 2 if front[-1:] in (("t1",), ("t2",)) else 3
        name = read_name(text, len(front) * (len(company[front]) >= needed))
        is_lone = company[front] == {"t1"} and company.get(front[:-1])
        names.append(_with_contrast(name, front[-1]) if front and is_lone else name)
    tails = {name.tail for name in names if name.role in ("flair", "t2")} - {""}
    owners = {
        (name.role, _form(name.owner)) for name in names if name.owner and name.role != UNNAMED
    }
    for n, name in enumerate(names):
        if name.tail in tails and name.role == "t1ce":  # t1_p1_post beside flair_p1_post
            names[n] = replace(name, role=role_in(name.text.removesuffix(name.tail))[0])
        elif not name.owner and _may_be_id(name) and (name.role, _form(name.literal)) in owners:
            names[n] = replace(name, lead=name.literal)  # BC_flair beside JS_flair
    return {name.text: name for name in names}


def _with_contrast(name: Name, word: str) -> Name:
    """Read `p1_post_t1`, beside `p1_flair`, as T1 after contrast and not as another visit."""
    if word not in ("pre", "post", "c") or not name.lead.lower().endswith(word):
        return name
    lead = name.lead[: -len(word)].rstrip(" _-.")
    return replace(name, role="t1" if word == "pre" else "t1ce", lead=lead, literal=lead)


def _front(text: str) -> tuple[tuple[str, ...], str | None]:
    """Return the words before a name's last sequence, and that sequence; nothing for a mask."""
    parts = words(text)
    found = [n for n, word in enumerate(parts) if sequence_of_word(word)]
    if not found or has_word(vocab.MASK, parts):
        return ("",), None
    return tuple(parts[: found[-1]]), sequence_of_word(parts[found[-1]])


def _form(owner: str) -> str:
    """Return what ids of one kind share: their letters if they are numbered, or else nothing."""
    return skeleton(owner) if has_digit(owner) else ""


def _may_be_id(name: Name) -> bool:
    return name.text.startswith(name.literal) or vocab.are_initials(name.literal)
