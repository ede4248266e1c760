"""What the names of public data sets fix: the owner of a file, visits, and label schemes."""

import re

from glioseg.transforms.core.labels import SCHEMES, LabelScheme

_BRATS = re.compile(
    r"(brats(?:1[789]|20|2021)_.+|brats-[a-z]+-\d{5}-\d{3})[_-](flair|t1ce|t1[nc]?|t2[wf]?|seg)",
    re.IGNORECASE,
)
_BRATS_2015 = re.compile(r"VSD\.Brain\w*\.\w+\.\w\.(\w+)\.\d+(.*)", re.IGNORECASE)
_BIDS = re.compile(r"(sub-[^_]+(?:_ses-[^_]+)?)_(.+)", re.IGNORECASE)
# These entities of BIDS name another scan than the file's own, as mod-T1w does in a defacing mask.
_BIDS_REFERENCES = r"(?i)(space|mod|from|to)-[^_]+_"
_VISITS = (
    r"(BraTS-[A-Z]+-\d{5})-(\d{3})",
    r"(BraTS-MEN-RT-\d{4})-(\d)",
    r"(brats_(?:2013|tcia)_pat\d+)_(\d+)",
    r"(sub-[^_]+)_(ses-.+)",
    r"(UPENN-GBM-\d{5})_(\d\d(?:_\D.*)?)",
    r"(UCSF-PDGM-\d+)_(FU\d+d(?:_\D.*)?)",
    r"(RHUH-\d{4})_(\d)",
)
PUBLISHED_PATIENTS = (
    r"brats\d*_.*\d{3}.*|brats-[a-z]+-\d{4}.*|tcga-\w\w-\w{4}|(upenn-gbm|ucsf-pdgm|rhuh|egd)-\d.*"
)
_SCHEMES = {
    r"brats(1[789]|20|2021)_|upenn-gbm-\d|ucsf-pdgm-\d": "brats2020",
    r"brats_(2013|tcia)_pat": "brats2015",
    r"brats-ped-": None,  # its editions differ
    r"brats-[a-z]+-\d{5}-0\d\d": "brats2023",
    r"brats-[a-z]+-\d{5}-\d{3}": "brats2024",  # visits after treatment are numbered from 100
}


def read_published(name: str) -> tuple[str, str] | None:
    """Return the case that a BraTS or BIDS file's name gives, and the text that describes it."""
    if found := _BRATS.fullmatch(name):
        return found[1], found[2]
    if found := _BRATS_2015.fullmatch(name):  # only its folders say whose it is
        return "", "seg" if found[1].upper() == "OT" else found[1] + found[2]
    if found := _BIDS.fullmatch(name):
        return found[1], re.sub(_BIDS_REFERENCES, "", found[2])
    return None


def is_lettered_id(name: str) -> bool:
    """Tell whether a name is an id such as Brats18_CBICA_ASL_1, whose letters mean nothing."""
    return bool(re.fullmatch(r"brats\d+_cbica_[a-z]{3}_\d", name, re.IGNORECASE))


def published_visit(name: str) -> tuple[str, str] | None:
    """Return the patient and the visit, if a name is the id of a public data set's visit."""
    matches = (re.fullmatch(pattern, name, re.IGNORECASE) for pattern in _VISITS)
    return next(((found[1], found[2]) for found in matches if found), None)


def scheme_of_layout(case_id: str) -> LabelScheme | None:
    """Return the label scheme of the public data set that an id comes from, if it has just one."""
    for pattern, name in _SCHEMES.items():
        if re.search(rf"(?<![^\W_])(?:{pattern})", case_id, re.IGNORECASE):
            return SCHEMES[name] if name else None
    return None
