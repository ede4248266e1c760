"""What a file's name says: its role, and which case it belongs to."""

import re
from dataclasses import dataclass
from pathlib import Path

from glioseg.transforms.core.labels import SCHEMES, LabelScheme
from glioseg.transforms.core.nifti import stem
from glioseg.transforms.core.sequences import is_sequence_word, sequence_in, words

LABEL = "label"
_LABEL_WORDS = r"d?seg|segm|segs|segmentations?|gt|truth|groundtruth|labels?|labelstr|masks?"
_DESCRIPTIONS = r"ground|ax|axial|tra|sag|sagittal|cor|coronal|[23]d|image|images|img|scan|mri?"
_NOT_TUMOUR = r"brain|bet|head|skull|brainmask"
_BRATS = re.compile(
    r"(brats(?:1[789]|20|2021)_.+|brats-[a-z]+-\d{5}-\d{3})[_-](flair|t1ce|t1[nc]?|t2[wf]?|seg)",
    re.IGNORECASE,
)
_BIDS = re.compile(r"(sub-[^_]+(?:_ses-[^_]+)?)_(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Named:
    """A file with its role, a sequence or LABEL. `owner` is empty if only its folder names it."""

    path: Path
    role: str
    owner: str
    exact: bool = False  # the name follows a published layout, so the owner is certain
    filed_by_role: bool = False  # as in flair/patient1.nii.gz


def role_in(name: str) -> str | None:
    if not any(re.fullmatch(_LABEL_WORDS, word) for word in words(name)):
        return sequence_in(name)
    of_brain = re.search(
        rf"\b({_NOT_TUMOUR}) ?masks?\b|\bmask ({_NOT_TUMOUR})\b", " ".join(words(name))
    )
    return None if of_brain else LABEL


def read_name(path: Path) -> Named | None:
    """Return what a NIfTI file's name says, or None for a file that is no part of a case."""
    name = stem(path)
    if published := _BRATS.fullmatch(name) or _BIDS.fullmatch(name):
        role = role_in(published[2])
        return Named(path, role, published[1], exact=True) if role else None
    if role := role_in(name):
        return Named(path, role, _owner_in(name))
    folder = path.parent.name
    if not _owner_in(folder) and (role := role_in(folder)):
        return Named(path, role, name, filed_by_role=True)
    return None


def _owner_in(name: str) -> str:
    """Strip the run of words that describe the scan, around the last word that gives its role."""
    tokens = list(re.finditer(r"[^\W_]+", name))
    lowered = [token[0].lower() for token in tokens]
    anchors = [index for index, word in enumerate(lowered) if role_in(word)]
    if not anchors:
        return name

    def describes(word: str) -> bool:
        return is_sequence_word(word) or bool(re.fullmatch(f"{_LABEL_WORDS}|{_DESCRIPTIONS}", word))

    first = last = anchors[-1]
    # In front, these tell patients or visits apart: patient_c_flair, p1_post_flair.
    while first and describes(word := lowered[first - 1]):
        if first > 1 and word in ("c", "pre", "post", "no"):
            break
        first -= 1
    while last + 1 < len(tokens) and describes(lowered[last + 1]):
        last += 1
    parts = (name[: tokens[first].start()], name[tokens[last].end() :])
    return "_".join(filter(None, (part.strip(" _-.") for part in parts)))


def scheme_of_layout(case_id: str) -> LabelScheme | None:
    """Return the label scheme of the BraTS edition that the id comes from, if any."""
    if re.match(r"brats(1[789]|20|2021)_", case_id, re.IGNORECASE):
        return SCHEMES["brats2020"]
    if visit := re.fullmatch(r"brats-(?!ped)[a-z]+-\d{5}-(\d{3})", case_id, re.IGNORECASE):
        # Visits after treatment are numbered from 100.
        return SCHEMES["brats2024" if int(visit[1]) >= 100 else "brats2023"]
    return None
