"""The words that describe a file or a folder, as opposed to those that say whose it is."""

import re
from collections.abc import Iterable
from functools import cache

# What a file holds.
MASK = (
    r"d?seg|segm|segs|segmentations?|gt|truth|groundtruth|labels?|masks?|annotations?"
    r"|labelst[rs]|labelmap|segmask|(tumou?r|lesion)(mask|seg|segmentation|label)"
)
TUMOUR = (
    r"(tumou?r|lesion)(s|mask|seg|segmentation|label)?"
    r"|whole|wt|gt|truth|groundtruth|[rv]ois?|gtv|abnormality"
)
TUMOUR_PART = r"o?edema|enhancing|necrosis|necrotic|core|cavity|et|tc|ed|ncr|ctv|ptv"
ANATOMY = (
    r"(brain|head|deface|bet)mask|tissues?|[wg]m|csf|wmh|ventricles?|parenchyma|parcellation|probseg"
    r"|aparc|aseg|wmparc|synthseg|pve\w*|ribbon"
)
PREDICTION = r"preds?|predict[a-z]+|prob|probs|probabilit[a-z]+|inference"
TEMPLATE = r"tpl|templates?|atlas|atlases|mni(152\w*|305)?|icbm(152)?|sri(24)?|colin27"

# What was done to a scan, and how a mask was made.
STRIPPED = r"brain|bet|hdbet|ss|strip|stripped|skullstrip\w*|masked|extracted"
PROCESSED = (
    r"bias[a-z]*|n[34](itk)?|bc|nu|restore|denoised|norm|normali[sz]ed|z?scored?|unstripped|defaced"
    r"|(co)?reg|(co)?registered|aligned|warped|resampled|resliced|reorient(ed)?|crop|cropped"
    r"|(pre)?proc|(pre)?processed|prep|rai|ras|lps|r2s|\dmm|\w+space|derivatives|copy|backup"
)
CORRECTED = (
    r"corr|(?!un|non)[a-z]*corrected|corrections?|edit|edited|fixed|manual[a-z]*|revised|reviewed"
    r"|final"
)
CONSENSUS = r"consensus|expert|refined|approved"
AUTOMATIC = r"auto|automat\w+|approx|draft|initial|uncorrected|old"
_MAKER = r"(rater|reader|observer|annotator)\w*"

# Words that tell nothing.
PLAIN = r"ground|ax|axial|tra|sag|sagittal|cor|coronal|[23]d|images?|img|scan|mri?"
CONNECTORS = r"to|in|on"
_FILLERS = (
    rf"{PLAIN}|{CONNECTORS}|imgs|imagest[rs]|scans|imaging|data|raw|rawdata|orig|original|native"
    r"|nii|gz|seg|nifti|niftis|nrrd|mha|converted|anat|anatomical|struct|structural|series"
    r"|skull|head|volume|resources|files|dicom|dcm|and|of"
)
SERIES = r"(series|serie|ser|se|seq|sequence|im)\d+"

# Folders that hold many patients, or none.
GRADES = r"hgg|lgg"
SPLITS = r"\w*(train|valid|test)\w*|val|holdout|fold\d*"
SITES = r"(site|hospital|hosp|cent(er|re)|clinic|institution|scanner)\w*"
COHORTS = r"(cohort|batch|group|dataset|set|part|grade|task|project|export)\w?\d*|patients|cases"
ASIDE = (
    rf"{TEMPLATE}|{PREDICTION}|misc|others?|extras?|docs?|qc|te?mp|results?|out|outputs?|figures?"
    r"|code|scripts|logs|notes|reference|screenshots|excluded?|trash"
    r"|backups?|archives?|cache|downloads?"
)

DESCRIBING = "|".join(
    [MASK, ANATOMY, PREDICTION, TEMPLATE, STRIPPED, PROCESSED, CORRECTED, CONSENSUS, _FILLERS]
)
OF_A_MASK = "|".join([TUMOUR, TUMOUR_PART, AUTOMATIC, _MAKER])


@cache
def is_word(pattern: str, word: str) -> bool:
    """Tell whether a lower-case word is one of a pattern's."""
    return bool(re.fullmatch(pattern, word))


def has_word(pattern: str, words: Iterable[str]) -> bool:
    """Tell whether any of the lower-case words is one of a pattern's."""
    return any(is_word(pattern, word) for word in words)


def has_digit(name: str) -> bool:
    """Tell whether a name holds a number."""
    return any(map(str.isdigit, name))


def are_initials(name: str) -> bool:
    """Tell whether a whole name is two capitals, as likely a patient's as `SE` for spin echo."""
    return bool(re.fullmatch(r"[A-Z]{2}", name)) and not is_word(f"{MASK}|{PLAIN}", name.lower())


def skeleton(name: str) -> str:
    """Return what names of one numbered series share: `p#` for `p1` and `P22`."""
    return re.sub(r"\d+", "#", name.casefold())
