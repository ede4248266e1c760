"""Each comparison of speed. Both sides run here and now, one after the other."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from monai.data import Dataset

import glioseg
from benchmarks.measure import PEERS, Process, Row, repeated, run_python, seconds
from benchmarks.peers.plain_scorer import score_files
from benchmarks.peers.stock_training import cached_slices
from glioseg.pipeline.process import keep_freed_memory
from glioseg.transforms import middle_slice_preprocessing


def _written(folder: Path) -> list[float]:
    return sorted(path.stat().st_mtime for path in folder.glob("*.nii.gz"))


def _per_case(folder: Path) -> float:
    """Return the mean time from one mask to the next, which leaves start-up out.

    The first quarter is left out too, since cases that start together also end together.
    """
    times = _written(folder)
    return float(np.diff(times[len(times) // 4 :]).mean())


def segmenting(args: Namespace, work: Path) -> Iterator[Row]:
    few = repeated(args.volumes, args.peer_cases, work / "few")
    many = repeated(args.volumes, args.cases, work / "many")
    root = glioseg.find_bundle(None)

    def ours(data: Path, out: str, *flags: str) -> Process:
        return run_python("-m", "glioseg", "segment", data, "-o", work / out, *flags)

    def cold(name: str, *flags: str) -> float:
        runs = range(1 if args.quick else 3)
        return np.median([ours(few / "case0000", f"{name}{n}", *flags).seconds for n in runs])

    cold_s, batch = cold("cold"), ours(many, "batch")
    peers, peer_cold_s = {"zoo recipe": {}}, {}
    peers |= {} if args.quick else {"zoo recipe, allocator tuned": {"THP_MEM_ALLOC_ENABLE": "1"}}
    for name, environment in peers.items():
        peer = run_python(PEERS / "zoo.py", few, work / name, *args.window, **environment)
        peer_cold_s[name] = _written(work / name)[0] - peer.started
        yield Row(
            f"A case in a batch, s ({name})", _per_case(work / name), _per_case(work / "batch")
        )
        yield Row(f"One case from a cold start, s ({name})", peer_cold_s[name], cold_s)
        yield Row(f"Peak memory of a batch, GB ({name})", peer.peak_gb, batch.peak_gb)
    if args.quick:
        return
    peer_s = _per_case(work / "zoo recipe")
    for name, flag in {"no report": "--no-report", "8 bits off": "--set=precision=float32"}.items():
        ours(many, name, flag)
        yield Row(f"A case in a batch, {name}, s", peer_s, _per_case(work / name))
        yield Row(f"A cold start, {name}, s", peer_cold_s["zoo recipe"], cold(name, flag))
    flags = [f"--config_file={root}/configs/inference.json", f"--bundle_root={root}"]
    flags += [f"--dataset_dir={many}", f"--output_dir={work}/bundle"]
    run_python("-m", "monai.bundle", "run", *flags)
    yield Row("A case in a batch, by `monai.bundle run`, s", peer_s, _per_case(work / "bundle"))
    glioseg.segment_cases(many, work / "python")
    yield Row("A case in a batch, by `segment_cases`, s", peer_s, _per_case(work / "python"))
    scans = [dict(zip(c.sequences, c.images, strict=True)) for c in glioseg.find_cases(few).cases]
    calls = [seconds(lambda each=each: glioseg.segment(**each)) for each in scans * 3]
    yield Row("A further call of `glioseg.segment()`, s", peer_s, np.mean(calls[len(scans) :]))


def training(args: Namespace, work: Path) -> Iterator[Row]:
    flags = ["--bundle=brats_middle_slice", f"--epochs={args.epochs}"]
    ours = run_python("-m", "glioseg", "train", args.slices, "-o", work / "run", *flags)
    dice = pd.read_csv(work / "run/history.csv")["validation/dice_pooled"].max()
    peers = {"stock MONAI": [], "stock MONAI, our network": ["--same-network"]}
    for name, flags in list(peers.items())[: 1 if args.quick else None]:
        arguments = [work / "run/split.json", work / "scores.json", args.epochs, *flags]
        peer = run_python(PEERS / "stock_training.py", *arguments)
        yield Row(f"Training for {args.epochs} epochs, s ({name})", peer.seconds, ours.seconds)
        scores = np.nan_to_num(json.loads((work / "scores.json").read_text()))
        yield Row(f"Best pooled Dice by then ({name})", scores.max(), dice, with_ratio=False)


def volume_training(args: Namespace, work: Path) -> Iterator[Row]:
    """Both sides train on the first two cases, and neither validates."""
    lengths = {
        "brats_whole_volume": f"steps_per_epoch={2 if args.quick else 100}",
        "brats_multiclass": f"slices_per_case={4 if args.quick else 120}",
    }
    data = repeated(args.volumes, 2, work / "two")
    for bundle, length in lengths.items():
        flags = [f"--bundle={bundle}", "--epochs=1", f"--set={length}", "--labels=brats2020"]
        flags.append("--set=validate::dataset::data=[]")
        ours = run_python("-m", "glioseg", "train", data, "-o", work / bundle, *flags)
        peer = run_python(PEERS / "stock_volumes.py", work / bundle)
        title = f"Training `{bundle}`, s (stock MONAI, our network)"
        yield Row(title, peer.seconds, ours.seconds)


def preparing(args: Namespace, work: Path) -> Iterator[Row]:
    items = glioseg.find_cases(
        repeated(args.volumes, args.cases, work / "many"), "brats2020"
    ).items()
    batches = glioseg.OrderedBatches(
        Dataset(items, middle_slice_preprocessing()), 32, torch.device("cpu")
    )
    peer_s = seconds(lambda: cached_slices(items))
    keep_freed_memory()  # as our entry points do; it can't be undone, so no peer runs here after it
    times = peer_s, seconds(batches.prepare)
    yield Row("Preparing a slice from .nii.gz, s (stock MONAI)", *np.divide(times, len(items)))


def scoring(args: Namespace, work: Path) -> Iterator[Row]:
    predictions, truth = args.pairs / "predictions", args.pairs / "truth"
    pairs = list(zip(sorted(predictions.iterdir()), sorted(truth.iterdir()), strict=True))
    evaluate, plain, results = glioseg.evaluate, [], []
    peer_s = seconds(lambda: plain.extend(score_files(*pair) for pair in pairs))
    our_s = seconds(
        lambda: results.append(
            evaluate(predictions, truth, work / "a", labels="brats2020", report=False)
        )
    )
    figures = results[0].scores[["dice", "hd95_mm", "lesion_dice", "lesion_hd95_mm"]]
    np.testing.assert_allclose(figures, np.concatenate(plain), atol=1e-4)
    yield Row("Scoring a case, s (plain scorer)", peer_s / len(pairs), our_s / len(pairs))
    our_s = seconds(lambda: evaluate(predictions, truth, work / "b", labels="brats2020"))
    yield Row("Scoring a case, with the report, s", peer_s / len(pairs), our_s / len(pairs))
