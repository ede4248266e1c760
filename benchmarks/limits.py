"""glioseg against its own limits: how it grows with its input, and its network's floor."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import glioseg
from benchmarks.measure import Row, repeated, run_python, seconds
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.compute import choose_dtype
from glioseg.pipeline.files import write_bytes
from glioseg.pipeline.phantoms import write_phantoms
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.nifti import as_nifti, gzipped, read_volume

_MATRIX_SIDE = 2048


def _ten_times_finer(case: Path, folder: Path) -> Path:
    for path in case.iterdir():
        volume, header = read_volume(path)
        grid = volume.grid.isotropic((volume.grid.voxel_mm3 / 10) ** (1 / 3))
        voxels = volume.on(grid, order=int("_seg" not in path.name))[0]
        finer = Volume(voxels.astype(volume.voxels.dtype), grid.affine)
        write_bytes(folder / path.name, gzipped(as_nifti(finer, header.forms, header.form_codes)))
    return folder


def _commands(data: Path, out: Path) -> dict[str, list[object]]:
    return {
        "manifest": [data, "--labels=brats2020"],
        "segment": [data, "-o", out / "masks"],
        "measure": [data, data, "--labels=brats2020", "-o", out / "tables"],
        "evaluate": [out / "masks", data, "--labels=brats2020", "-o", out / "scores"],
    }


def _compared(change: str, large: Path, small: Path, work: Path) -> Iterator[Row]:
    sides = _commands(large, work / "large"), _commands(small, work / "small")
    for name in sides[0]:
        more, less = (run_python("-m", "glioseg", name, *side[name]) for side in sides)
        yield Row(f"`{name}`, {change}, s", more.seconds, less.seconds)
        yield Row(f"`{name}`, {change}, GB", more.peak_gb, less.peak_gb)


def growth(args: Namespace, work: Path) -> Iterator[Row]:
    """Whole commands from a cold start, with their reports. `measure` takes the true masks."""
    case = repeated(args.volumes, 1, work / "one") / "case0000"
    finer = _ten_times_finer(case, work / "fine")
    yield from _compared("ten times the voxels", finer, case, work / "voxels")
    if args.quick:
        return
    count, batches = len(glioseg.find_cases(args.volumes).cases), work / "batches"
    yield from _compared(f"{count} cases and one", args.volumes, case, batches)
    masks = batches / "large/masks"
    calls = {
        "measure": lambda: glioseg.measure(args.volumes, args.volumes, labels="brats2020"),
        "evaluate": lambda: glioseg.evaluate(masks, args.volumes, labels="brats2020"),
    }
    for name, call in calls.items():
        time_s = seconds(call)
        yield Row(f"`glioseg.{name}()`, {count} cases and each, s", time_s, time_s / count, False)


def training_memory(args: Namespace, work: Path) -> Iterator[Row]:
    """As many phantoms as BraTS 2021 has cases, against just enough to fill the loader's maps."""
    counts = (3, 2) if args.quick else (1251, 250)
    peaks = []
    for count in counts:
        data = write_phantoms(work / str(count), count)
        flags = ["--epochs=1", "--set=features=[8,8,8,8,8,8]", "--set=validate::dataset::data=[]"]
        flags += ["--set=steps_per_epoch=2"] * args.quick
        peaks.append(
            run_python("-m", "glioseg", "train", data, "-o", f"{data}_run", *flags).peak_gb
        )
    yield Row("`train`, {} phantoms and {}, GB".format(*counts), *peaks)


def floor(args: Namespace, work: Path) -> Iterator[Row]:
    """The floor is the work's operations at the rate of a large matrix product."""
    config = Config.read(glioseg.find_bundle(None), "inference", {})
    device, inferer, network = (config[id_] for id_ in ("torch_device", "inferer", "network"))
    matrix = torch.randn(_MATRIX_SIDE, _MATRIX_SIDE).to(device, choose_dtype("auto", device))
    rate = 2 * _MATRIX_SIDE**3 / min(seconds(lambda: (matrix @ matrix).cpu()) for _ in range(3))
    times, operations = [], []
    for item in glioseg.find_cases(args.volumes, "brats2020").items()[: args.cases]:
        image = config["preprocessing"](item)["image"][None].to(device)
        with FlopCounterMode(display=False) as counter:
            inferer(image, network.forward)  # in torch, which alone can count operations
        operations.append(counter.get_total_flops())
        times.append(seconds(lambda image=image: inferer(image, network).cpu()))
    title = f"The inferer, s a case ({np.mean(operations) / 1e9:.0f} GFLOP at {rate / 1e9:.0f} a s)"
    yield Row(title, np.mean(times), np.mean(operations) / rate)
    ours, bare = (run_python(*words) for words in (["-m", "glioseg", "--help"], ["-c", "pass"]))
    yield Row("`glioseg --help`, s (a bare Python)", ours.seconds, bare.seconds)
