"""What each command does with its arguments. Only those that need torch import it."""

from argparse import Namespace
from collections import Counter
from typing import Any

import glioseg
from glioseg.pipeline.cases.case import Found, refuse
from glioseg.pipeline.cases.checks import check_cases, copied_cases
from glioseg.pipeline.cases.manifest import write_manifest
from glioseg.pipeline.cases.single import single_case
from glioseg.pipeline.files import read_json
from glioseg.pipeline.process import import_monai_quickly, keep_freed_memory
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.sequences import SEQUENCES


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def segment(args: Namespace) -> None:
    scans = _given(args, *SEQUENCES)
    if bool(scans) == bool(args.data) or (args.case and args.data):
        raise InputError("Give either DATA, or one case with --flair, --t1, --t1ce or --t2.")
    settings = _given(args, "labels", "device", "series", "align", "skull") | {
        "report": args.report
    }
    settings |= {"save_probabilities": True} if args.probabilities else {}
    settings |= {"ensemble": [glioseg.find_bundle(model) for model in args.model[1:]]}
    settings |= dict(args.set)
    if scans:
        data = Found([single_case(settings.get("labels"), args.case, **scans)])
    else:
        data = glioseg.find_cases(args.data, settings.get("labels"), series=settings.get("series"))
        settings["dataset_dir"] = args.data
    keep_freed_memory()
    if not args.overlay:  # which might name any part of MONAI
        import_monai_quickly()
    model = next(iter(args.model), None)
    glioseg.segment_cases(data, args.output, model=model, overlays=args.overlay, **settings)


def _recipe(args: Namespace) -> dict[str, Any]:
    names = ("bundle", "epochs", "minutes", "sequences", "skip_unlabelled", "labels", "skull")
    return _given(args, *names, "device") | {"overlays": args.overlay} | dict(args.set)


def train(args: Namespace) -> None:
    keep_freed_memory()
    glioseg.train(args.data, args.output, start_from=args.start_from, **_recipe(args))


def study(args: Namespace) -> None:
    grid = read_json(args.grid) if args.grid else {}
    if not isinstance(grid, dict) or (args.grid and not grid):
        raise InputError(f'{args.grid} is no grid. Write one as {{"batch_size": [16, 32]}}.')
    options = _given(args, "cross", "folds") | _recipe(args)
    options["grid"] = grid | dict(args.vary) or None
    seeds = [seed for listed in args.seeds for seed in listed.split(",")]
    keep_freed_memory()
    glioseg.study(args.kind, args.data, args.output, seeds=seeds, **options)


def evaluate(args: Namespace) -> None:
    keep_freed_memory()
    options = _given(args, "labels", "prediction_labels", "report")
    result = glioseg.evaluate(
        args.predictions, args.truth, args.output, compare=args.second, **options
    )
    refuse(result.problems)


def manifest(args: Namespace) -> None:
    found = glioseg.find_cases(args.data, args.labels)
    problems = [*found.problems, *check_cases(found.cases, args.voxels), *copied_cases(found.cases)]
    patients = {case.patient for case in found.cases}
    print(f"{len(found.cases)} cases of {len(patients)} patients")
    kinds = Counter((case.sequences, case.label and str(case.scheme)) for case in found.cases)
    for (sequences, scheme), count in kinds.most_common():
        print(
            f"{count:>6} with {', '.join(sequences)}; {f'labels {scheme}' if scheme else 'no mask'}"
        )
    for problem in problems:
        print(problem)
    if problems:
        raise InputError(f"{len(problems)} problems. No manifest is written until they are fixed.")
    if args.output:
        write_manifest(args.output, found.cases, args.seed)
        print(f"Wrote {args.output}")


def export(args: Namespace) -> None:
    from glioseg.pipeline.bundle.export import export_model

    for path in export_model(args.model, args.output):
        print(f"Wrote {path}")


def download(args: Namespace) -> None:
    from glioseg.pipeline.cases.download import download_decathlon

    print(f"The dataset is in {download_decathlon(args.output, args.url, args.md5)}")


def demo(args: Namespace) -> None:
    from glioseg.pipeline.phantoms import write_phantoms
    from glioseg.pipeline.scoring.evaluate import score_folders

    keep_freed_memory()
    out = args.output.absolute()
    data = write_phantoms(out / "phantoms", 10)
    run = glioseg.train(
        data, out / "run", epochs=4, steps_per_epoch=40, val_interval=1, patch_size=64
    )
    cases = glioseg.find_cases(run / "split.json").cases
    held_out = Found([case for case in cases if "training" not in case.sides.values()])
    glioseg.segment_cases(held_out, out / "masks", model=run)
    refuse(score_folders([out / "masks"], held_out, out).problems)
    print(f"Open {out / 'report.html'}. Scores on phantoms say nothing of accuracy on real scans.")
