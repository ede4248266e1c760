"""The four MRI sequences, and how people and scanners spell them in files and DICOM series."""

import re
from functools import lru_cache

from glioseg.transforms.core.errors import InputError, suggestion

SEQUENCES = ("t1ce", "t1", "t2", "flair")  # the channel order of the MONAI zoo's BraTS bundle
REFERENCE_ORDER = ("flair", "t1ce", "t2", "t1")  # the first one present gives the mask its grid
TITLES = {"t1ce": "T1ce", "t1": "T1", "t2": "T2", "flair": "FLAIR"}

_AGENT = r"gd|gad|gado|gadolinium|gadovist|dotarem|km|mdc|contrast[eo]?|kontrast"
_CONTRAST = rf"ce|c|{_AGENT}|post|post(?:{_AGENT})|enh|enhanced"
_WITHOUT = r"pre|non?|without|wo|ohne|sans|senza|sin|sem|zonder"
_PLAIN = rf"(?:{_WITHOUT})(?:{_AGENT}|ce)|nativ|native|unenhanced"
_PLANES = r"o?ax|axi|axial|tra|trans|o?sag|sagittal|o?cor|coronal"
_T1_NAMES = r"bravo|f?spgr|tfe|vibe|mpr"  # vendors' names for sequences that are T1-weighted
_ACQUISITION = (
    rf"{_PLANES}|{_T1_NAMES}|[23]d|iso|se|[tf]se|frfse|spc|space|cube|vista|fs|fatsat|spir|ir|tirm?"
    r"|fl|fl[23]d|tfl|propeller|prop|blade|sense|wip|mpr(?:age)?|rage|\dmm|thin|hr|highres|reformat"
)
# Words that run into a sequence's own, as in AxT2FLAIR, 3DT1 and Philips's sT1W.
_BEFORE, _AFTER = rf"(?:{_PLANES}|[23]d|[sev](?=t[12]w))?", rf"(?:{_ACQUISITION})?"
_WORDS = {
    "flair": rf"{_BEFORE}(?:t2w?)?flair{_AFTER}|fla|flr|t2f|darkfluid",
    "t1ce": rf"{_BEFORE}t1w?i?(?:{_CONTRAST})|(?:ce?|gd|post)t1w?",
    "t1": rf"{_BEFORE}t1(?:wi?|n)?{_AFTER}|t1w?(?:pre|{_PLAIN})|pret1|mprage",
    "t2": rf"{_BEFORE}t2(?:wi?)?{_AFTER}",
}
# These name a sequence only where no other word does.
_HINTS = {"flair": r"fl|tirm", "t1": _T1_NAMES}
_OTHER_KINDS = {
    "a T2* or susceptibility scan": r"t2 ?star\w?|star|swi\w*|e?swan|hemo|haemo|qsm|venobold"
    r"|t2w? (?:\w+ )*?(?:gre|ffe|fl[23]d|medic|merge)|(?:gre|ffe) t2w?",
    "a diffusion scan or map": r"[ed]?(?:dwi|adc)|dti|dki|fa|trace\w?|diff|diffusion|b0|b1000",
    "a perfusion scan or map": r"perf|perfusion|pwi|dsc|dce|p?c?asl|r?cb[vf]|mtt|ktrans",
    "a functional scan": r"bold|fmri",
    "an angiogram": r"tof|mra|mrv|angio\w*",
    "a map of the field or of relaxation times": r"field ?map\w*|fmap|[trb][12] ?map\w*|phase|pha",
    "a projection or a subtraction": r"m?mip|minip|subtract\w*|sub",
    "a localizer": r"loc|locali[sz]er|\w*scout|survey|calibration",
    "a scan of another contrast": r"stir|ciss|fiesta|dir|pdw?(?!.* t2)(?<!t2 pd)",
}


def words(name: str) -> list[str]:
    """Return a name's runs of letters and digits, in lower case."""
    return re.findall(r"[^\W_]+", name.lower())


@lru_cache(2**14)
def sequence_of_word(word: str) -> str | None:
    """Return the sequence that one lower-case word names beyond doubt, as `t1gd` does."""
    return next((key for key, pattern in _WORDS.items() if re.fullmatch(pattern, word)), None)


def is_sequence_word(word: str) -> bool:
    """Tell whether a word names a sequence or qualifies one, as `post` does in `T1_post`."""
    qualifiers = rf"{_CONTRAST}|{_WITHOUT}|{_PLAIN}|with|mit|avec|weighted|dark|fluid"
    return bool(sequence_of_word(word) or re.fullmatch(qualifiers, word))


def is_acquisition_word(word: str) -> bool:
    """Tell whether a word says how a scan was acquired, as `ax`, `tse` and `bravo` do."""
    return bool(re.fullmatch(_ACQUISITION, word))


def sequence_in(name: str) -> str | None:
    """Return the sequence that a file or series name speaks of; None for none or another kind.

    A name that speaks of two, such as `T1_FLAIR`, is an InputError.

    Example:
        >>> [sequence_in(name) for name in ("Ax FSPGR BRAVO +C", "t2_tirm_tra", "Ax T2 GRE")]
        ['t1ce', 'flair', None]
    """
    if other_kind(name):
        return None
    found = _sequences_named(name)
    if "t1" in found and ("t1ce" in found or contrast_in(name)):
        found = found - {"t1"} | {"t1ce"}
    if len(found) > 1:
        raise InputError(
            f"{name} could be {' or '.join(sorted(found))}. Rename it, list it in a CSV file, or "
            "pass it with --flair, --t1, --t1ce or --t2."
        )
    return found.pop() if found else None


def _sequences_named(name: str) -> set[str]:
    text = re.sub(r"\b(da(rk)? ?fl(uid)?|t2 (fl|tirm?))\b", "flair", " ".join(words(name)))
    # In flair_to_t1, the second sequence is only what the first was aligned to.
    own = re.split(r" (?:to|in|on|reg|coreg|registered) ", text)[0]
    found = {sequence for word in own.split() if (sequence := sequence_of_word(word))}
    found = found or {sequence for word in text.split() if (sequence := sequence_of_word(word))}
    if "flair" in found:
        found.discard("t2")
    # A scanner's "Ax T1 FLAIR" is T1-weighted. In a bare p1_T1_FLAIR, T1 may be a time point.
    if _has("t1 flair", text) and (" " in name or contrast_in(name) or _has(_PLANES, text)):
        found.discard("flair")
    return found or {key for key, pattern in _HINTS.items() if _has(pattern, text)}


def contrast_in(name: str) -> bool | None:
    """Tell whether a name says that contrast was given, or that it was not; None if neither."""
    text, raw = " ".join(words(name)), name.lower().replace("_", " ")
    # In front of the sequence, "post" and "c" may be part of a patient's or a visit's name.
    before, *after = re.split(rf"\b(?:{_WORDS['t1']}|{_T1_NAMES})\b", text, maxsplit=1)
    lead = [word for word in before.split() if not is_acquisition_word(word)]
    near = " ".join([*(lead if lead in (["pre"], ["post"]) else []), *(after or [before])])
    near = re.sub(r"\b(pre|post) (op\w*|rt|surgery|treatment|processed)\b", "", near)
    denied = rf"(?:{_WITHOUT}|w o) (?:{_CONTRAST})|ce (?:none|no|off|false|native|pre)"
    if _has(denied, text) or re.search(r"(?<!\S)(c-|-c)(?!\S)", raw):
        return False
    given = _has(rf"ce|(?:post)?(?:{_AGENT})|{_WORDS['t1ce']}", text) or _has(_CONTRAST, near)
    if given or re.search(r"\+ ?c(?![a-z])|(?<![a-z])c ?\+|t1w? ?\+$", raw):
        return True
    return False if _has(rf"{_PLAIN}|t1w?pre", text) or _has("pre|wo", near) else None


def other_kind(name: str) -> str | None:
    """Return what a name says that a scan is, as in "a localizer", if that is none of the four."""
    parts = words(re.sub(r"(?i)(?<![a-z])sub-[^\W_]+", "", name).replace("*", " star "))
    # Whatever precedes a number in front of the sequence is an id, as in CBICA_ASL_1_flair.
    last = max((n for n, word in enumerate(parts) if sequence_of_word(word)), default=0)
    numbers = [n for n, word in enumerate(parts[:last]) if re.fullmatch(r"\d+|[a-z]\d\d+", word)]
    text = " ".join(parts[max(numbers, default=0) :])
    text = re.sub(r"\b(pd|fa|dir|loc|sub) \d+\b", "", text)  # as likely a patient, in PD-01
    text = re.sub(rf"^sub (?!(?:{_WORDS['t1']}|{_ACQUISITION})\b)", "", text)
    return next((kind for kind, pattern in _OTHER_KINDS.items() if _has(pattern, text)), None)


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", text))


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
