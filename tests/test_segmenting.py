import csv
import errno
import os
import shutil
import weakref

import nibabel as nib
import numpy as np
import pytest
import torch

import glioseg
from glioseg import InputError
from glioseg.cli import main
from glioseg.pipeline.inference.mask_folder import MaskFolder
from tests.helpers import (
    bundle_arguments,
    dice,
    in_ras,
    kill_when,
    python,
    read,
    reoriented,
    scans_of,
    voxels,
    weights,
)


@pytest.fixture(scope="module")
def images(phantoms):
    return {name: nib.load(path) for name, path in scans_of(phantoms / "phantom_000").items()}


@pytest.fixture(scope="module")
def expected(images, volume_run):
    return glioseg.segment(**images, model=volume_run)


def segment(*arguments):
    return main(["segment", *map(str, arguments)])


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.nii.gz")}


def volumes(folder):
    return {
        row["case"]: row
        for row in csv.DictReader((folder / "volumes.csv").read_text().splitlines())
    }


def test_every_interface_gives_one_mask(expected, images, phantoms, volume_run, tmp_path):
    case = phantoms / "phantom_000"
    flags = [f"--{name}={path}" for name, path in scans_of(case).items()]
    assert segment(*flags, "-o", tmp_path / "cli", "--model", volume_run) == 0
    settings = {"dataset_dir": case, "output_dir": "bundle", "report": "false"}
    python(*bundle_arguments(volume_run, ["inference.json"], **settings), cwd=tmp_path)
    for folder in ("cli", "bundle"):
        mask = nib.load(tmp_path / folder / "phantom_000.nii.gz")
        assert np.array_equal(voxels(mask), voxels(expected.mask))
        assert np.array_equal(mask.affine, images["flair"].affine)
        assert voxels(mask).dtype == np.uint8
    assert dice(voxels(mask) > 0, voxels(case / "phantom_000_seg.nii.gz") > 0) > 0.7
    row = volumes(tmp_path / "cli")["phantom_000"]
    assert float(row["tc_ml"]) == pytest.approx(np.isin(voxels(mask), (1, 4)).sum() / 1000)
    assert (tmp_path / "cli/report.html").exists()
    assert not (tmp_path / "bundle/report.html").exists()


def _nan_outside(image):
    return nib.Nifti1Image(np.where(voxels(image) == 0, np.nan, image.get_fdata()), image.affine)


def _z_scored(image, whole):
    values = image.get_fdata()
    brain = np.ones_like(values, bool) if whole else values != 0
    return nib.Nifti1Image(
        (values - values[brain].mean()) / values[brain].std() * brain, image.affine
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda image: reoriented(image, "SRP"),
        lambda image: reoriented(image, "AIL"),
        lambda image: nib.Nifti1Image(voxels(image)[..., None] * 0.37, image.affine),
        _nan_outside,
        lambda image: _z_scored(image, whole=True),
        lambda image: _z_scored(image, whole=False),
    ],
)
def test_the_same_scans_stored_otherwise_give_the_same_mask(change, images, volume_run):
    settings = {"model": volume_run, "precision": "float32"}
    expected = glioseg.segment(**images, **settings)
    mask = glioseg.segment(**{k: change(v) for k, v in images.items()}, **settings).mask
    assert np.array_equal(mask.affine, change(images["flair"]).affine)
    assert dice(in_ras(mask) > 0, in_ras(expected.mask) > 0) > 0.999


def test_finer_voxels_give_the_same_mask_and_volumes(expected, images, volume_run):
    halves = nib.affines.from_matvec(np.diag([0.5, 1, 0.5]), (-0.25, 0, -0.25))
    fine = {
        k: nib.Nifti1Image(voxels(v).repeat(2, 0).repeat(2, 2), v.affine @ halves)
        for k, v in images.items()
    }
    result = glioseg.segment(**fine, model=volume_run)
    assert dice(voxels(result.mask) > 0, voxels(expected.mask).repeat(2, 0).repeat(2, 2) > 0) > 0.97
    assert result.volumes_ml["WT"] == pytest.approx(expected.volumes_ml["WT"], rel=0.03)


def test_without_t1ce_the_result_says_so(expected, images, volume_run):
    result = glioseg.segment(flair=images["flair"], model=volume_run)
    assert dice(voxels(result.mask) > 0, voxels(expected.mask) > 0) > 0.7
    assert ["T1ce" in " ".join(each.warnings) for each in (result, expected)] == [True, False]


def test_a_slice_s_mask_is_one_slice_in_its_true_place(phantoms, images, slice_run, tmp_path):
    glioseg.segment_cases(phantoms, tmp_path, model=slice_run)
    mask = nib.load(tmp_path / "phantom_000.nii.gz")
    assert mask.shape == (80, 96, 1)
    assert np.array_equal(mask.affine, images["flair"].slicer[:, :, 32:33].affine)
    assert set(np.unique(voxels(mask))) == {0, 1}
    assert volumes(tmp_path)["phantom_000"]["wt_ml"] == ""
    result = glioseg.evaluate(tmp_path, phantoms)
    assert set(result.scores["region"]) == {"WT"}
    assert result.scores["dice"].mean() > 0.6
    assert "trained on 4 and chosen on 2" in " ".join(result.notes)


def test_probabilities_ensembles_and_label_schemes(expected, phantoms, volume_run, tmp_path):
    other = shutil.copytree(volume_run, tmp_path / "other")
    shy = weights(other, "model.pt")
    shy["unet.final_conv.bias"] -= 3
    torch.save(shy, other / "models/model.pt")
    sizes = []
    for number, models in enumerate([[other], [other, volume_run], [volume_run]]):
        out, flags = tmp_path / str(number), [f"--model={model}" for model in models]
        assert (
            segment(
                phantoms / "phantom_000", "-o", out, *flags, "--probabilities", "--labels=decathlon"
            )
            == 0
        )
        sizes.append(float(volumes(out)["phantom_000"]["wt_ml"]))
    assert sizes[0] < sizes[1] < sizes[2]
    assert np.array_equal(
        voxels(out / "phantom_000.nii.gz"), np.uint8([0, 2, 1, 0, 3])[voxels(expected.mask)]
    )
    whole = nib.load(out / "probabilities/phantom_000.nii.gz").get_fdata()[..., 1]
    assert 0.9 < whole.max() < 1.001
    assert np.array_equal(whole > 0.5, voxels(expected.mask) > 0)


def test_a_bad_case_stops_no_other_and_is_named(data, volume_run, tmp_path, capsys):
    scans_of(data / "phantom_001")["t2"].write_bytes(b"broken")
    assert segment(data, "-o", tmp_path / "out", "--model", volume_run) == 1
    assert "phantom_001: " in capsys.readouterr().err.splitlines()[-1]
    assert len(stamps(tmp_path / "out")) == len(volumes(tmp_path / "out")) == 5
    assert [failure["case"] for failure in read(tmp_path / "out/run.json")["failures"]] == [
        "phantom_001"
    ]


def test_a_killed_batch_goes_on_and_redoes_only_what_changed(data, volume_run, tmp_path):
    out = tmp_path / "out"
    arguments = (data, "-o", out, "--model", volume_run)
    kill_when((out / "phantom_001.nii.gz").exists, "-m", "glioseg", "segment", *arguments)
    early = stamps(out)
    assert len(early) < 6
    assert segment(*arguments) == 0
    done = stamps(out)
    assert (len(done), done["phantom_000.nii.gz"]) == (6, early["phantom_000.nii.gz"])
    scans_of(data / "phantom_003")["t1"].unlink()
    assert segment(*arguments) == 0
    assert [name for name, stamp in stamps(out).items() if stamp != done[name]] == [
        "phantom_003.nii.gz"
    ]
    assert segment(*arguments, "--set", "planes=axial") == 0
    assert not set(stamps(out).items()) & set(done.items())


def test_nothing_of_the_user_s_is_overwritten(data, volume_run, tmp_path, capsys):
    first, second = (scans_of(data / f"phantom_00{n}")["flair"] for n in (0, 1))
    out = tmp_path / "out"

    def refused(finding, flair, folder, *flags):
        before = {path: path.read_bytes() for path in folder.glob("*.nii.gz")}
        status = segment("--flair", flair, "-o", folder, "--model", volume_run, *flags)
        kept = all(path.read_bytes() == content for path, content in before.items())
        return status == 1 and kept and finding in capsys.readouterr().err

    assert refused("not from glioseg", first, first.parent, "--case=phantom_000_flair")
    assert segment("--flair", first, "-o", out, "--model", volume_run, "--case=a") == 0
    assert refused("other scans", second, out, "--case=a")
    assert refused("another model", second, out, "--case=b", "--set=slice_step=3")
    assert refused("given twice", first, out, "--t2", first)


def test_a_full_disk_leaves_no_half_written_file(phantoms, volume_run, tmp_path, monkeypatch):
    def full(descriptor):
        if os.fstat(descriptor).st_size > 1500:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="phantom_000"):
        glioseg.segment_cases(phantoms, tmp_path, model=volume_run)
    assert not [*tmp_path.rglob("*.gz"), *tmp_path.rglob("*.partial")]


class Payload:
    def __reduce__(self):
        return print, ("code ran",)


@pytest.mark.parametrize(
    ("damage", "settings", "finding"),
    [
        (lambda path: path.unlink(), {}, "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:999]), {}, "corrupt"),
        (lambda path: torch.save({"a": Payload()}, path), {}, "more than tensors"),
        (lambda path: torch.save({"model": torch.load(path)}, path), {}, "doesn't fit"),
        (lambda path: None, {"sequences": ["t2"]}, "trained on flair, not on t2"),
    ],
)
def test_missing_or_mismatched_weights_are_an_error(
    damage, settings, finding, images, slice_run, tmp_path
):
    run = shutil.copytree(slice_run, tmp_path / "run")
    damage(run / "models/model.pt")
    with pytest.raises(InputError, match=finding):
        glioseg.segment(**images, model=run, **settings)


def test_a_later_format_is_refused_by_name(images, slice_run, tmp_path):
    run = shutil.copytree(slice_run, tmp_path / "run")
    (run / "models/provenance.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade glioseg"):
        glioseg.segment(**images, model=run)


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])  # without torch, and with it
def test_a_batch_holds_only_a_few_cases_at_once(
    precision, phantoms, volume_run, tmp_path, monkeypatch
):
    seen, alive, original = [], [], MaskFolder.make_products

    def watched(self, item, content, result):
        seen.append(weakref.ref(result.scans))
        alive.append(sum(reference() is not None for reference in seen))
        return original(self, item, content, result)

    monkeypatch.setattr(MaskFolder, "make_products", watched)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    settings = {"device": "cpu", "precision": precision, "report": False}
    glioseg.segment_cases(phantoms, tmp_path, model=volume_run, **settings)
    assert len(alive) == 6
    assert max(alive) <= 2


def test_masks_written_inside_the_dataset_are_never_taken_for_its_truth(data, volume_run):
    (data / "phantom_000/phantom_000_seg.nii.gz").unlink()
    glioseg.segment_cases(data, data / "masks", model=volume_run, report=False)
    found = glioseg.find_cases(data)
    assert (len(found.cases), found.cases[0].label, found.problems) == (6, None, [])
