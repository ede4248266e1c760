"""Segmenting from Python."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from glioseg.pipeline.bundle import inference_job
from glioseg.pipeline.bundle.models import inference_config
from glioseg.pipeline.bundle.references import entry_of
from glioseg.pipeline.cases.case import CaseList
from glioseg.pipeline.cases.single import single_item
from glioseg.pipeline.inference.result import Segmentation
from glioseg.pipeline.measuring.tables import Tables
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.nifti import Source

_Path = str | PathLike[str]
_OF_A_FOLDER = (*inference_job.BATCH_PARTS, "dataset_dir", "output_dir", "save_scans", "template")


def segment(
    *,
    flair: Source | None = None,
    t1: Source | None = None,
    t1ce: Source | None = None,
    t2: Source | None = None,
    model: _Path | None = None,
    overlays: Sequence[_Path] = (),
    **settings: Any,
) -> Segmentation:
    """Segment one patient from any of the four sequences. Nothing is written.

    Args:
        flair, t1, t1ce, t2: each a path, a nibabel or SimpleITK image, a MetaTensor, or a pair of
            an (X, Y, Z) array and its affine.
        model: a shipped bundle's name, a run's or a cross-validation's folder, or an exported
            ONNX file. The default is `brats_whole_volume`.
        overlays: config files to lay over the model's inference.json.
        settings: values for that config, by id.

    Returns:
        The result, whose `mask` is a NIfTI image on the grid of the input.

    Raises:
        InputError: the scans, the model or a setting can't be used.
    """
    item = single_item(flair=flair, t1=t1, t1ce=t1ce, t2=t2)
    config = inference_config(model, settings, overlays)
    if idle := sorted({entry_of(id_.replace("#", "::")) for id_ in config.given} & {*_OF_A_FOLDER}):
        raise InputError(f"segment() has no use for {', '.join(idle)}. Call segment_cases().")
    if config["labels"]:
        item["label_scheme"] = config["labels"]
    loaded = inference_job.model_of(config)
    return loaded.segment(item, loaded.prepare(item))


def segment_cases(
    data: _Path | CaseList,
    output_dir: _Path,
    *,
    model: _Path | None = None,
    overlays: Sequence[_Path] = (),
    **settings: Any,
) -> Tables | None:
    """Segment many cases into a folder, going on where an earlier call stopped.

    Args:
        data: a folder, a datalist, a CSV file or a pattern; or what `find_cases` returned.
        output_dir: the folder for the masks, tables and report.
        model, overlays, settings: as for `segment`.

    Returns:
        The tables `volumes`, `lesions` and `changes`, as data frames. An overlay's own evaluator
        gives None, as does any process but the first of several.

    Raises:
        InputError: names each case that failed, once the others are written.
    """
    source = "cases" if isinstance(data, CaseList) else "dataset_dir"
    settings |= {source: data, "output_dir": output_dir}
    return inference_job.segment(inference_config(model, settings, overlays))
