"""Choosing a study's series for each sequence: by the user's word, the headers, or the voxels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from glioseg.pipeline.dicom.claims import Claim
from glioseg.pipeline.dicom.convert import read_series
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.sequences import SEQUENCES, TITLES
from glioseg.transforms.scanner.identify import MIN_SLICES, T1_WEIGHTED, sequences_seen


@dataclass(frozen=True, eq=False)
class Series:
    files: tuple[Path, ...]
    number: str
    description: str  # with the patient's identifiers taken out
    claim: Claim
    slices: int
    is_original: bool
    is_thin: bool
    is_axial: bool

    @property
    def merit(self) -> tuple[bool, ...]:
        return self.is_original, self.is_thin, self.is_axial

    def __str__(self) -> str:
        return f"series {self.number} ({self.description})"


class Choice(NamedTuple):
    """The series of each sequence, why each other is unused, and those that voxels named."""

    picked: dict[str, Series]
    unused: dict[Series, str]
    by_voxels: set[Series]


def choose_series(series: Sequence[Series], chosen: Mapping[str, str]) -> Choice:
    """Choose among one study's series.

    Of several of one sequence, an original beats a reformat, thin slices beat thick ones, and
    axial slices beat others.

    Args:
        chosen: the user's series number for some sequences, or `none`.

    Raises:
        InputError: where a real doubt remains, or no series is of any use.
    """
    free = [each for each in series if each.number not in chosen.values()]
    unused = {each: f"is {each.claim.other}." for each in free if each.claim.other}
    unused |= {each: "has too few slices." for each in free if each.slices < MIN_SLICES}
    free = [each for each in free if each not in unused]
    kinds = {each: each.claim.sequences[0] for each in free if len(each.claim.sequences) == 1}
    wanted = set(SEQUENCES) - set(chosen) - set(kinds.values())
    seen, unfit = _by_voxels([each for each in free if each not in kinds], kinds, wanted)
    picked: dict[str, Series] = {}
    for sequence in SEQUENCES:
        if (number := chosen.get(sequence)) is not None:
            candidates = [each for each in series if each.number == number]
        else:
            alike = [each for each, kind in (kinds | seen).items() if kind == sequence]
            # What the headers name comes before what only looks the part.
            candidates = _best([each for each in alike if each in kinds] or alike)
        if len(candidates) > 1 or (not candidates and number not in (None, "none")):
            raise InputError(
                f"its {TITLES[sequence]} could be {' or '.join(map(str, candidates or series))}. "
                f"Pick one with --series {sequence}=NUMBER, or none with {sequence}=none."
            )
        picked |= {sequence: candidates[0]} if candidates else {}
    spare = dict.fromkeys(series, "is not needed: other series were preferred.")
    unused = {k: v for k, v in (spare | unused | unfit).items() if k not in picked.values()}
    _require_use(picked, unused)
    return Choice(picked, unused, set(seen))


def _best(candidates: list[Series]) -> list[Series]:
    merit = max((each.merit for each in candidates), default=None)
    return [each for each in candidates if each.merit == merit]


def _by_voxels(
    unnamed: list[Series], kinds: Mapping[Series, str], wanted: set[str]
) -> tuple[dict[Series, str], dict[Series, str]]:
    """Return the sequences that series look like, and why others are unfit.

    Only series that could fill a gap are read: those whose headers say too little, and several
    T1 series of which the headers make all, or none, the T1ce.
    """
    allowed = {e: e.claim.sequences for e in unnamed if wanted & set(e.claim.sequences)}
    alike = [e for e, kind in kinds.items() if kind in T1_WEIGHTED]
    if len(alike) > 1 and wanted & set(T1_WEIGHTED):
        allowed |= {each: T1_WEIGHTED for each in alike if not each.claim.contrast_is_named}
    scans, unfit = {}, {}
    for each in allowed:
        try:
            scans[each] = read_series(each.files)
        except InputError as error:
            unfit[each] = f"can't be read: {error}"
    seen = sequences_seen(scans, {kinds[each] for each in kinds if each not in allowed}, allowed)
    if doubtful := [each for each in seen.doubts if each not in kinds]:
        each = doubtful[0]
        gaps = sorted(wanted & set(allowed[each]))
        raise InputError(
            f"{seen.doubts[each]} Name it, as in --series {gaps[0]}={each.number}, or leave it "
            f"out with --series {','.join(f'{gap}=none' for gap in gaps)}."
        )
    return seen.sequences, unfit | {each: f"is unfit. {why}" for each, why in seen.passed.items()}


def _require_use(picked: Mapping[str, Series], unused: Mapping[Series, str]) -> None:
    if not picked:
        reasons = " ".join(f"Its {each} {why}" for each, why in unused.items())
        raise InputError(
            f"none of its series is a sequence that we know. {reasons} Use --series flair=NUMBER."
        )
    if len(set(picked.values())) < len(picked):
        raise InputError("--series gives one series as two sequences.")
