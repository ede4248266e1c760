"""The rules by which one of a sequence's scans, or one of a case's masks, is preferred."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.folders import File
from glioseg.pipeline.cases.vocabulary import has_word, is_word
from glioseg.transforms.core.geometry import Grid
from glioseg.transforms.core.sequences import (
    is_acquisition_word,
    is_sequence_word,
    sequence_of_word,
    words,
)

Preference = tuple[str, Callable[[File], float]]  # what it favours, and a cost to keep low


def best(files: Sequence[File], preferences: Sequence[Preference]) -> tuple[list[File], str]:
    """Return the files that no preference tells apart, and the last preference that did tell."""
    kept, deciding = list(files), ""
    for rule, cost in preferences:
        if len(kept) > 1:
            costs = [cost(file) for file in kept]
            deciding = rule if len(set(costs)) > 1 else deciding
            kept = [file for file, own in zip(kept, costs, strict=True) if own == min(costs)]
    return kept, deciding


def mask_rank(file: File) -> tuple[bool, ...]:
    """Sort masks: the whole tumour before a part; corrected before plain before automatic."""
    about, is_automatic = file.about, has_word(vocab.AUTOMATIC, file.about)
    is_corrected = has_word(f"{vocab.CORRECTED}|{vocab.CONSENSUS}", about)
    return (
        has_word(vocab.TUMOUR_PART, about),
        not is_corrected,
        is_automatic,
        not has_word(vocab.TUMOUR, about),
    )


def scan_preferences(
    scans: Sequence[File],
    is_on_mask_grid: Callable[[File], bool],
    grid_of: Callable[[Path], Grid | None],
) -> list[Preference]:
    """Return the preferences among one case's scans, in order. docs/layouts.md states them."""
    sets = defaultdict(set)
    for file in scans:
        sets[_processing(file)].add(file.role)
    acquisitions = defaultdict(set)
    for file in scans:
        acquisitions[file.role].add(frozenset(filter(is_acquisition_word, file.about)))

    def thickness_mm(file: File) -> float:
        grid = len(acquisitions[file.role]) > 1 and grid_of(file.path)
        return round(float(grid.spacing_mm.max()), 1) if grid else 0

    return [
        ("the one outside derivatives/", lambda file: "derivatives" in file.about),
        ("the one on the mask's grid", lambda file: not is_on_mask_grid(file)),
        ("the one processed like most other sequences", lambda f: -len(sets[_processing(f)])),
        ("the one without the skull", lambda file: not has_word(vocab.STRIPPED, file.about)),
        ("the least processed", lambda file: len(_processing(file))),
        ("the one that names it", lambda file: not any(map(sequence_of_word, file.about))),
        ("the one with the thinnest slices", thickness_mm),
        ("the axial one", lambda file: has_word(r"o?(sag|cor)|sagittal|coronal", file.about)),
        ("the last run", lambda file: -_run(file)),
        ("the one with the plainest name", _other_words),
    ]


def _processing(file: File) -> frozenset[str]:
    done = f"{vocab.PROCESSED}|{vocab.STRIPPED}|{vocab.TEMPLATE}|{vocab.CORRECTED}"
    return frozenset(word for word in file.about if is_word(done, word))


def _run(file: File) -> int:
    found = re.search(r"\brun ?(\d{1,9})\b", " ".join(file.about))
    return int(found[1]) if found else 0


def _other_words(file: File) -> int:
    return sum(not is_sequence_word(word) for word in words(file.name.text))
