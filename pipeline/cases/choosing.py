"""Choosing a case's scans and its mask among its files, and saying why the others are not used."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.case import Case, CaseList, PassedOver, Problem
from glioseg.pipeline.cases.contents import (
    ANATOMY,
    SCAN,
    TUMOUR,
    are_copies,
    content_of,
    grid_of,
)
from glioseg.pipeline.cases.folders import File
from glioseg.pipeline.cases.names import LABEL, UNNAMED
from glioseg.pipeline.cases.unnamed import named_by_voxels
from glioseg.pipeline.cases.variants import best, mask_rank, scan_preferences
from glioseg.pipeline.cases.vocabulary import has_word
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.formats import lacks_orientation
from glioseg.transforms.core.sequences import SEQUENCES, TITLES, words

REMEDY = (
    "Move one away, list the files in a CSV file, or give a pattern such as "
    "'DATA/{patient}/{sequence}.nii.gz'."
)
_NOT_A_TUMOUR = {
    SCAN: "It is named as a mask, but its voxels are a scan's.",
    ANATOMY: "By its voxels, it is a mask of the brain or of its tissues, not of a tumour.",
}


def choose(case: Case, files: Sequence[File], needs_mask: bool = False) -> CaseList:
    """Give a case its scans and its mask, and account for the rest of its files.

    Args:
        case: has its id and its patient, but no files yet.
        needs_mask: a doubt about which file is the mask fails the case. Otherwise it is left
            without one, with a warning, since it can still be segmented.
    """
    choice = _Choice(files)
    try:
        label = choice.mask(needs_mask)
        scans = choice.scans(label)
    except InputError as error:
        return CaseList([], [Problem(case.id, str(error))], choice.passed_over)
    choice.warnings += [
        f"{path.name} is in the Analyze format, which doesn't say which side is left."
        for path in scans.values()
        if lacks_orientation(path)
    ]
    if not scans and not label:
        reasons = " ".join(f"{Path(path).name}: {why}" for path, why in choice.passed_over[:4])
        finding = f"none of its files is a FLAIR, T1, T1ce or T2 scan. {reasons}"
        return CaseList([], [Problem(case.id, finding)], choice.passed_over)
    sequences = tuple(name for name in SEQUENCES if name in scans)
    chosen = replace(
        case,
        images=tuple(scans[name] for name in sequences),
        sequences=sequences,
        label=label,
        notes="\n".join(choice.notes),
        warnings="\n".join(choice.warnings),
    )
    return CaseList([chosen], [], choice.passed_over)


class _Choice:
    def __init__(self, files: Sequence[File]) -> None:
        self.named = [file for file in files if file.is_scan]
        self.masks = [file for file in files if file.role == LABEL]
        self.unnamed = [file for file in files if file.role == UNNAMED]
        self.passed_over = [
            PassedOver(str(file.path), file.name.remark)
            for file in files
            if not file.is_scan and file.role not in (LABEL, UNNAMED)
        ]
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.grid = cache(grid_of)
        scan = self.named[0].path if self.named else None
        self.content = cache(lambda path: content_of(path, scan))

    def pass_over(self, files: Sequence[File], reason: str) -> None:
        self.passed_over += [PassedOver(str(file.path), reason) for file in files]

    def mask(self, is_needed: bool) -> Path | None:
        """Return the best of the files that hold a tumour's mask. Worse ones are not read."""
        candidates = self.masks or self._unnamed_masks()
        for _, tier in groupby(sorted(candidates, key=mask_rank), mask_rank):
            tumours = [file for file in tier if self._holds_tumour(file)]
            if not tumours:
                continue
            tied, _ = best(tumours, [("", lambda file: -self._sequences_on_its_grid(file))])
            listed = {path for path, _ in self.passed_over}
            others = [f for f in candidates if f is not tied[0] and str(f.path) not in listed]
            if not all(are_copies(tied[0].path, file.path) for file in tied[1:]):
                self._leave_without_mask(tied, [tied[0], *others], is_needed)
                break
            if others or tied[0].role == UNNAMED:
                self.notes.append(f"Its true mask is taken to be {tied[0].path.name}.")
            reason = "Another of its case's masks is taken for the whole tumour's."
            self.pass_over(others, reason)
            return tied[0].path
        return None

    def _unnamed_masks(self) -> list[File]:
        """Take out the unnamed files that hold a mask, and lie with the scans or say "tumour"."""
        scans = self.named or [f for f in self.unnamed if self.content(f.path) == SCAN]

        def may_be_truth(file: File) -> bool:
            says_tumour = has_word(vocab.TUMOUR, words(f"{file.path.parent.name} {file.name.text}"))
            return any(
                says_tumour
                or file.path.parent == scan.path.parent
                or (file.home and file.home == scan.home)
                for scan in scans
            )

        masks = [f for f in self.unnamed if may_be_truth(f) and self.content(f.path) == TUMOUR]
        self.unnamed = [file for file in self.unnamed if file not in masks]
        return masks

    def _holds_tumour(self, file: File) -> bool:
        is_brats = file.name.exact and file.path.name.lower().startswith("brats")
        is_only_file = len(self.masks) == 1 and not self.named and not self.unnamed
        if is_brats or is_only_file or has_word(vocab.TUMOUR, file.about):
            return True
        if reason := _NOT_A_TUMOUR.get(self.content(file.path) or ""):
            self.pass_over([file], reason)
        return not reason

    def _leave_without_mask(
        self, tied: Sequence[File], unused: Sequence[File], is_needed: bool
    ) -> None:
        finding = f"both {tied[0].path} and {tied[1].path} could be its mask. {REMEDY}"
        if is_needed:
            raise InputError(finding)
        self.warnings.append(f"It is left without a true mask: {finding}")
        self.pass_over(unused, "Its case has several masks, and nothing says which is the truth.")

    def _sequences_on_its_grid(self, mask: File) -> int:
        return len({file.role for file in self.named if self._is_on(file.path, mask.path)})

    def _is_on(self, scan: Path, mask: Path | None) -> bool:
        grids = mask and (self.grid(scan), self.grid(mask))
        return bool(grids and grids[0] and grids[1] and grids[0].same_voxels(grids[1]))

    def scans(self, label: Path | None) -> dict[str, Path]:
        """Return a file for each sequence: the best of those that name it, or one by its voxels."""
        preferences = scan_preferences(self.named, lambda f: self._is_on(f.path, label), self.grid)
        chosen: dict[str, Path] = {}
        for sequence in SEQUENCES:
            if files := [file for file in self.named if file.role == sequence]:
                chosen |= self._among_variants(sequence, files, preferences, chosen)
        return chosen | self._by_voxels(chosen)

    def _among_variants(
        self,
        sequence: str,
        files: list[File],
        preferences: Sequence[tuple[str, Callable[[File], float]]],
        chosen: dict[str, Path],
    ) -> dict[str, Path]:
        tied, rule = best(files, preferences)
        title = TITLES[sequence]
        if not all(are_copies(tied[0].path, file.path) for file in tied[1:]):
            # A scanner gives T1 the same name before and after contrast.
            if sequence == "t1" and "t1ce" not in chosen and (pair := self._contrast_pair(tied)):
                self.pass_over([f for f in files if f not in tied], f"Another T1 is used: {rule}.")
                return pair
            raise InputError(f"both {tied[0].path} and {tied[1].path} are its {sequence}. {REMEDY}")
        if len(files) > 1:
            rule = rule if len(tied) == 1 else "the first of equal copies"
            self.notes.append(
                f"Of {len(files)} {title} scans, {tied[0].path.name} is used: {rule}."
            )
            others = [file for file in files if file is not tied[0]]
            self.pass_over(others, f"Another scan of its sequence is used: {rule}.")
        return {sequence: tied[0].path}

    def _contrast_pair(self, tied: Sequence[File]) -> dict[str, Path] | None:
        try:
            named, passed = named_by_voxels(tied, taken=("flair", "t2"))
        except InputError:
            return None
        if passed or len(named) != 2:
            return None
        self._note_voxels(named)
        return named

    def _note_voxels(self, named: dict[str, Path]) -> None:
        depth = 1 if len({path.name for path in named.values()}) == len(named) else 2
        said = [f"{'/'.join(p.parts[-depth:])} is {TITLES[key]}" for key, p in named.items()]
        self.notes += [f"By its voxels, {'; '.join(said)}."] * bool(said)

    def _by_voxels(self, chosen: dict[str, Path]) -> dict[str, Path]:
        """Fill the sequences that no name speaks of. A doubt costs only the unnamed scans."""
        if len(chosen) == len(SEQUENCES):
            self.pass_over(self.unnamed, "Its name tells no sequence, and its case has all four.")
            return {}
        scans = [file for file in self.unnamed if self.content(file.path) not in (TUMOUR, ANATOMY)]
        masks = [file for file in self.unnamed if file not in scans]
        self.pass_over(masks, "By its voxels it is a mask, but nothing says that it is the truth.")
        try:
            named, passed = named_by_voxels(scans, taken=chosen)
        except InputError as error:
            if not chosen:
                raise
            named, passed = {}, [PassedOver(str(file.path), str(error)) for file in scans]
            self.warnings.append(f"Its unnamed scans are left out: {error}")
        self._note_voxels(named)
        self.passed_over += passed
        return named
