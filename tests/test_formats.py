import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import glioseg
from glioseg import InputError
from glioseg.pipeline.cases.case import item_digest
from glioseg.pipeline.phantoms import make_phantom
from glioseg.transforms.core.labels import SCHEMES
from glioseg.transforms.core.mask_files import read_labels
from glioseg.transforms.core.nifti import read_header, read_volume

VALUES = np.random.default_rng(0).integers(0, 900, (21, 22, 23)).astype(np.int16)
TURN = Rotation.from_euler("xyz", (10, 20, 30), degrees=True).as_matrix()
AFFINE = nib.affines.from_matvec(TURN * (-1, 2, 3), (5, -6, 7))


def as_itk(voxels, affine=AFFINE):
    image = sitk.GetImageFromArray(np.moveaxis(voxels.T, 0, -1) if voxels.ndim == 4 else voxels.T)
    lps, spacing = np.diag([-1, -1, 1, 1]) @ affine, nib.affines.voxel_sizes(affine)
    image.SetSpacing(spacing)
    image.SetOrigin(lps[:3, 3])
    image.SetDirection((lps[:3, :3] / spacing).ravel())
    return image


def write(path, voxels=VALUES, affine=AFFINE, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".nrrd", ".nhdr", ".mha", ".mhd"):
        image = as_itk(voxels, affine)
        for key, value in fields.items():
            image.SetMetaData(key, str(value))
        sitk.WriteImage(image, path, useCompression=True)
    else:
        nib.save(nib.Nifti1Image(voxels, affine), path)
    return path


def assert_reads(source, voxels=VALUES):
    volume, _ = read_volume(source)
    assert np.array_equal(volume.voxels[0], voxels)
    assert volume.affine == pytest.approx(AFFINE, abs=1e-4)


@pytest.mark.parametrize("ending", ["nrrd", "nhdr", "mha", "mhd", "mgz", "mgh", "hdr"])
def test_every_format_gives_the_same_voxels_in_the_same_place(tmp_path, ending):
    assert_reads(write(tmp_path / "é a" / f"scan.{ending}"))


@pytest.mark.parametrize("ending", ["nrrd", "mha", "mgz"])
def test_a_stacked_file_keeps_its_order(tmp_path, ending):
    path = write(tmp_path / f"scans.{ending}", np.stack([VALUES, VALUES + 1], axis=3))
    assert np.array_equal(read_volume(path)[0].voxels, [VALUES, VALUES + 1])


@pytest.mark.parametrize("ending", ["nrrd", "mha", "mgz"])
def test_damage_to_other_formats_is_refused_by_name(tmp_path, ending):
    path = write(tmp_path / f"scan.{ending}")
    good = path.read_bytes()
    flipped = [good[:n] + bytes([good[n] ^ 4]) + good[n + 1 :] for n in range(1000, 9000, 500)]
    for damaged in [*flipped, good[:-3], good[:-400], good[:100], b""]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=f"scan.{ending} is truncated or corrupt"):
            read_volume(path)


@pytest.mark.parametrize(("side", "finding"), [(900, "too small"), (3000, "The limits are")])
def test_other_formats_have_the_same_limits(tmp_path, side, finding):
    path = write(tmp_path / "scan.mha")
    path.write_bytes(path.read_bytes().replace(b"21 22 23", b"%d %d %d" % (side, side, side)))
    with pytest.raises(InputError, match=finding):
        read_header(path)


@pytest.mark.parametrize("ending", ["nhdr", "mhd", "hdr"])
def test_a_case_changes_with_the_voxels_beside_its_header(tmp_path, ending):
    item = {"image": [write(tmp_path / f"scan.{ending}")]}
    header, before = item["image"][0].read_bytes(), item_digest(item)
    write(item["image"][0], VALUES + 1).write_bytes(header)
    assert item_digest(item) != before


def test_images_in_memory():
    import torch
    from monai.data import MetaTensor

    in_lps = {"space": "LPS", "affine": torch.tensor(np.diag([-1, -1, 1, 1]) @ AFFINE)}
    for source in (
        nib.MGHImage(VALUES, AFFINE),
        nib.AnalyzeImage(VALUES, AFFINE),
        nib.Nifti1Pair(VALUES, AFFINE),
        as_itk(VALUES),
        MetaTensor(VALUES[None], AFFINE),
        MetaTensor(VALUES, meta=in_lps),
        (VALUES, AFFINE),
        (torch.tensor(VALUES, dtype=torch.float16), AFFINE.tolist()),
    ):
        assert_reads(source)


@pytest.mark.parametrize(
    "source", [VALUES, (VALUES, np.eye(3)), (VALUES[0], AFFINE), 5, ["a", "b"]]
)
def test_anything_else_is_an_input_error(source):
    with pytest.raises(InputError, match=r"\(array, affine\)"):
        read_volume(source)


def test_segmenting_takes_any_of_them_and_refuses_the_rest(volume_run, tmp_path):
    scans = {name: image for name, image in make_phantom(0).items() if name != "seg"}
    expected = glioseg.segment(model=volume_run, **scans).mask
    arrays = {name: np.asarray(image.dataobj) for name, image in scans.items()}
    found = glioseg.segment(
        model=volume_run,
        flair=as_itk(arrays["flair"], expected.affine),
        t1=(arrays["t1"], expected.affine),
        t1ce=nib.MGHImage(arrays["t1ce"], expected.affine),
        t2=write(tmp_path / "t2.mha", arrays["t2"], expected.affine),
    ).mask
    assert np.any(expected.dataobj)
    assert np.array_equal(found.dataobj, expected.dataobj)
    assert found.affine == pytest.approx(expected.affine)
    with pytest.raises(InputError, match=r"FLAIR: .* is a ndarray"):
        glioseg.segment(model=volume_run, flair=arrays["flair"])


def segments(*described):
    return {
        f"Segment{n}_{key}": value
        for n, segment in enumerate(described)
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=True)
    }


def test_slicer_s_segments_go_by_name_and_may_overlap(tmp_path):
    layers = np.zeros((4, 2, 2, 2), np.uint8)
    layers[1:, ..., 0], layers[2, ..., 1], layers[3, ..., 1] = 1, 1, 2
    fields = segments(("Enhancing tumor", 1, 1), ("Segment_1", 1, 2), ("whole tumor", 0, 1))
    path = write(tmp_path / "a.seg.nrrd", layers, **fields)
    assert read_labels(path, SCHEMES["brats2020"]).voxels[:, 0, 0].tolist() == [0, 2, 4, 1]
    write(path, layers, **segments(("ventricle", 0, 1)))
    with pytest.raises(InputError, match="'ventricle', which names no tissue"):
        read_labels(path, SCHEMES["brats2020"])
