"""The four MRI sequences, and how people spell them."""

import re

from glioseg.transforms.core.errors import InputError, suggestion

SEQUENCES = ("t1ce", "t1", "t2", "flair")  # the channel order of the MONAI zoo's BraTS bundle
REFERENCE_ORDER = ("flair", "t1ce", "t2", "t1")  # the first one present gives the mask its grid
TITLES = {"t1ce": "T1ce", "t1": "T1", "t2": "T2", "flair": "FLAIR"}

_CONTRAST = r"ce|c|gd|gad|gado|post|postcontrast|postgad|contrast|km"
_WORDS = {
    "flair": r"(t2w?|3d)?flair|fla|flr|t2f|darkfluid",
    "t1ce": rf"t1w?({_CONTRAST})|ce?t1w?",
    "t1": r"t1[wn]?|t1w?pre|mprage",
    "t2": r"t2w?",
}
_MODIFIERS = rf"{_CONTRAST}|pre|native|non?|without|wo|weighted|dark|fluid"


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def is_sequence_word(word: str) -> bool:
    return bool(re.fullmatch("|".join([*_WORDS.values(), _MODIFIERS]), word))


def sequence_in(name: str) -> str | None:
    """Return the sequence that a file or series name speaks of, or None.

    A name that speaks of two, such as `T1_FLAIR`, is an error.
    """
    text = " ".join(words(name)).replace("dark fluid", "flair")
    found = {key for key, word in _WORDS.items() if re.search(rf"\b({word})\b", text)}
    if "flair" in found:
        found.discard("t2")
    if "t1" in found and ("t1ce" in found or _mentions_contrast(text, name)):
        found = found - {"t1"} | {"t1ce"}
    if len(found) > 1:
        raise InputError(
            f"{name} could be {' or '.join(sorted(found))}. Rename it, list it in a CSV file, or "
            "pass it with --flair, --t1, --t1ce or --t2."
        )
    return found.pop() if found else None


def _mentions_contrast(text: str, name: str) -> bool:
    if re.search(rf"\b(pre|non?|without|wo) ({_CONTRAST})\b", text):
        return False
    # Before the T1, "post" and "c" are as likely to be part of a patient's or a visit's name.
    after = re.split(rf"\b(?:{_WORDS['t1']})\b", text, maxsplit=1)[-1]
    strong = re.search(r"\b(ce|gad|gado|contrast|postcontrast|postgad)\b", text)
    weak = re.search(rf"\b({_CONTRAST})\b(?! op)", after) or re.match(r"post t1", text)
    return bool(strong or weak or "+c" in name.lower())


def parse_sequence(name: str) -> str:
    """Return the sequence that a declaration names; an unknown one is an error."""
    if (sequence := sequence_in(name)) is None:
        raise InputError(f"There is no sequence {name!r}. {suggestion(name, SEQUENCES)}")
    return sequence


def parse_series(text: str) -> dict[str, str]:
    """Read a choice of DICOM series, as in `flair=5,t1=none`."""
    pairs = [pair.replace(" ", "").lower().partition("=") for pair in text.split(",") if pair]
    if not all(re.fullmatch(r"\d+|none", number) for _, _, number in pairs):
        raise InputError(f"{text!r} is no choice of series. Write it as in flair=5,t1=none.")
    return {parse_sequence(name): number for name, _, number in pairs}
