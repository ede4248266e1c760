"""Naming one case's scans by their voxels, where their names say nothing."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from glioseg.pipeline.cases.case import PassedOver
from glioseg.pipeline.cases.folders import File
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.nifti import read_header, read_volume

_MOST_UNNAMED = 40  # they are all in memory at once
_REMEDY = (
    "Name the files for their sequences, as in flair.nii.gz. If each is a case of its own, give a "
    "pattern such as 'DATA/{patient}.nii.gz'."
)


def named_by_voxels(
    files: Sequence[File], taken: Iterable[str]
) -> tuple[dict[str, Path], list[PassedOver]]:
    """Return the file for each sequence that is not `taken`, and why the others are not used.

    Raises:
        InputError: the voxels leave a real doubt.
    """
    if len(files) > _MOST_UNNAMED:
        raise InputError(
            f"{len(files)} files, such as {files[0].path}, name no sequence. {_REMEDY}"
        )
    volumes, paths, passed = {}, {}, []
    names_differ = len({file.path.name for file in files}) == len(files)
    for file in files:
        key = file.path.name if names_differ else str(file.path)
        try:
            volumes[key], paths[key] = _read_single(file.path), file.path
        except InputError as error:
            reason = file.name.remark or f"It can't be used: {error}"
            passed.append(PassedOver(str(file.path), reason))
    if not volumes:
        return {}, passed
    from glioseg.transforms.scanner.identify import name_scans  # few data sets need its classifier

    try:
        named, reasons = name_scans(volumes, taken)
    except InputError as error:
        raise InputError(f"{error} {_REMEDY}") from None
    passed += [PassedOver(str(paths[key]), reason) for key, reason in reasons.items()]
    return {sequence: paths[key] for sequence, key in named.items()}, passed


def _read_single(path: Path) -> Volume:
    """Read a file that must hold one volume, as (X, Y, Z)."""
    if (count := read_header(path).volumes) > 1:
        raise InputError(
            f"{path.name} holds {count} volumes. If they are sequences, declare their order under "
            "`modality` in a dataset.json."
        )
    volume, _ = read_volume(path)
    return Volume(volume.voxels[0], volume.affine)
