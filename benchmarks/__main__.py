"""Print a table of glioseg's speed beside its peers'. Inputs that are not given are phantoms."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np

from benchmarks import limits, speed
from glioseg.pipeline.compute import choose_device, choose_dtype
from glioseg.pipeline.phantoms import write_phantoms

_TABLES = {
    "Peer | glioseg": (
        speed.segmenting,
        speed.training,
        speed.volume_training,
        speed.scoring,
        speed.preparing,
    ),
    "Larger | Smaller": (limits.growth, limits.training_memory),
    "glioseg | Floor": (limits.floor,),
}
_NAMES = [each.__name__ for table in _TABLES.values() for each in table]


def _fill_with_phantoms(args: argparse.Namespace, folder: Path) -> None:
    shape = (64, 64, 48) if args.quick else (240, 240, 155)
    args.volumes = args.volumes or write_phantoms(folder / "volumes", 2, shape)
    args.slices = args.slices or write_phantoms(
        folder / "slices", 4 if args.quick else 369, (*shape[:2], 3)
    )
    if args.pairs:
        return
    args.pairs = folder / "pairs"
    for number, path in enumerate(sorted(args.volumes.glob("*/*_seg.nii.gz"))):
        mask = nib.load(path)
        for side, shift in (("truth", 0), ("predictions", 2)):
            (args.pairs / side).mkdir(parents=True, exist_ok=True)
            moved = nib.Nifti1Image(np.roll(mask.dataobj, shift, axis=0), mask.affine)
            nib.save(moved, args.pairs / side / f"{number}.nii.gz")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_NAMES, default=_NAMES)
    parser.add_argument("--volumes", type=Path, help="whole BraTS cases, as .nii.gz")
    parser.add_argument("--slices", type=Path, help="cases for the middle-slice bundle")
    parser.add_argument("--pairs", type=Path, help="a folder with predictions/ and truth/")
    parser.add_argument("--cases", type=int, default=20, help="in our batch")
    parser.add_argument("--peer-cases", type=int, default=3, help="in the zoo recipe's batch")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to test the code only")
    args = parser.parse_args()
    args.window = (64, 64, 48) if args.quick else ()
    if args.quick:
        args.cases, args.peer_cases, args.epochs = 2, 2, 1
    device = choose_device()
    print(f"On {device}, with glioseg in {choose_dtype('auto', device)}")
    with TemporaryDirectory() as folder:
        _fill_with_phantoms(args, Path(folder))
        for columns, table in _TABLES.items():
            if chosen := [each for each in table if each.__name__ in args.only]:
                print(f"\n| Measure | {columns} | Ratio |\n| --- | --- | --- | --- |")
            for comparison in chosen:
                for row in comparison(args, Path(folder, comparison.__name__)):
                    print(row, flush=True)


main()
