import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest

from glioseg import InputError
from glioseg.transforms.core.nifti import as_nifti, read_volume
from tests.helpers import save

VALUES = np.random.default_rng(0).integers(0, 900, (11, 12, 13)).astype(np.int16)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("endianness", "<>")
def test_reads_what_nibabel_reads(tmp_path, kind, name, endianness):
    header = kind.header_class(endianness=endianness)
    header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a note"))
    scaled = kind(VALUES[..., None, None] / 7 - 3, np.diag([-1, 2, 3, 1]), header, dtype=np.int16)
    nib.save(scaled, tmp_path / name)
    volume, _ = read_volume(tmp_path / name)
    assert volume.voxels[0] == pytest.approx(VALUES / 7 - 3, abs=0.01)
    assert np.array_equal(volume.affine, scaled.affine)


def test_no_flipped_bit_gives_wrong_voxels(tmp_path):
    path = save(tmp_path / "scan.nii.gz", VALUES)
    good = path.read_bytes()
    for position in np.random.default_rng(1).integers(30, len(good) - 12, 100):
        damaged = bytearray(good)
        damaged[position] ^= 4
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="scan"):
            read_volume(path)


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
@pytest.mark.parametrize("kept", [0, 100, -400, -3])
def test_a_truncated_file_is_refused_by_name(tmp_path, name, kept):
    path = save(tmp_path / name, VALUES)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"{name} is truncated or corrupt"):
        read_volume(path)


@pytest.mark.parametrize(("side", "finding"), [(900, "too small"), (3000, "The limits are")])
def test_a_huge_header_takes_no_memory(tmp_path, side, finding):
    header = nib.Nifti1Header()
    header.set_data_shape((side,) * 3)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(3000)))
    tracemalloc.start()
    with pytest.raises(InputError, match=finding):
        read_volume(tmp_path / "a.nii.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


def test_an_endless_stream_is_refused(tmp_path):
    path = save(tmp_path / "a.nii.gz", VALUES)
    path.write_bytes(path.read_bytes() + gzip.compress(bytes(2**24)) * 100)
    with pytest.raises(InputError, match="follow its last voxel"):
        read_volume(path)


def test_an_affine_in_undeclared_metres_is_refused(tmp_path):
    with pytest.raises(InputError, match="no head"):
        read_volume(save(tmp_path / "a.nii", VALUES, np.diag([0.001, 0.001, 0.001, 1])))


def test_an_output_keeps_both_transforms_where_they_disagree():
    image = nib.Nifti1Image(VALUES, None)
    image.set_qform(np.diag([-1, 1, 2, 1]), 1)
    image.set_sform(nib.affines.from_matvec(np.diag([1, 1, 2]), (5, 6, 7)), 4)
    volume, header = read_volume(image)
    written = nib.Nifti1Image.from_bytes(
        as_nifti(volume, header.forms, header.form_codes).to_bytes()
    )
    for form in ("get_qform", "get_sform"):
        (expected, code), (found, found_code) = (getattr(i, form)(True) for i in (image, written))
        assert found == pytest.approx(expected, abs=1e-5)
        assert found_code == code


@pytest.mark.parametrize(("unit", "step"), [("meter", 0.002), ("micron", 2000), ("meter", 2)])
def test_declared_units_are_converted_and_outputs_keep_them(unit, step):
    image = nib.Nifti1Image(VALUES, nib.affines.from_matvec(np.eye(3) * step, (step, 0, 0)))
    image.header.set_xyzt_units(unit, "sec")
    volume, header = read_volume(image)
    assert volume.affine[0] == pytest.approx([2, 0, 0, 2])
    written = as_nifti(volume, header.forms, header.form_codes)
    assert written.affine == pytest.approx(image.affine)
    assert read_volume(written)[0].affine == pytest.approx(volume.affine)


@pytest.mark.parametrize(
    "damage", [{"quatern_b": 2}, {"qoffset_x": np.nan}, {"srow_x": 0}, {"srow_y": np.nan}]
)
def test_one_sound_transform_is_enough(tmp_path, damage):
    image = nib.Nifti1Image(VALUES, affine := np.diag([-1, 2, 3, 1]))
    image.set_qform(affine, 1)
    header = nib.Nifti1Header(image.to_bytes()[:348])
    for field, value in damage.items():
        header[field] = value
    (tmp_path / "a.nii").write_bytes(header.binaryblock + image.to_bytes()[348:])
    volume, found = read_volume(tmp_path / "a.nii")
    assert as_nifti(volume, found.forms, found.form_codes).affine == pytest.approx(affine)
