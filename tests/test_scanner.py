from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

import glioseg
from benchmarks.scanner_like import motion_error_mm, random_motion, scanner_like
from glioseg import InputError
from glioseg.pipeline.cases.checks import review_cases
from glioseg.pipeline.phantoms import make_phantom
from glioseg.pipeline.training import classifier as training
from glioseg.pipeline.training.classifier_examples import real_examples, with_synthetic_examples
from glioseg.transforms.core import extras
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.runtime import open_session
from glioseg.transforms.core.scans import read_scans
from glioseg.transforms.scanner import PrepareScans, extraction, has_skull, mask_warnings, prepare
from glioseg.transforms.scanner.alignment import rigid_motion
from glioseg.transforms.scanner.classifier import Look, look_at
from glioseg.transforms.scanner.contents import content_warnings
from glioseg.transforms.scanner.identify import name_scans
from glioseg.transforms.scanner.outline import outline_of
from tests.helpers import SEQUENCES, dice, python, save, voxels

SHAPE, SPACING_MM = (88, 88, 60), 2.5  # a brain of a real one's size
AFFINE = np.diag([-SPACING_MM, -SPACING_MM, SPACING_MM, 1])


@pytest.fixture(scope="module")
def phantom():
    return {name: voxels(image) for name, image in make_phantom(0, SHAPE, SPACING_MM).items()}


@pytest.fixture(scope="module")
def brain(phantom):
    return {name: phantom[name] for name in SEQUENCES}


@pytest.fixture(scope="module")
def small():
    """The phantom that the models of the tests are trained on."""
    return {name: voxels(image) for name, image in make_phantom(0).items()}


@pytest.fixture
def as_human(monkeypatch):
    """Hold phantoms to a human brain's size and detail, from which they are exempt."""
    monkeypatch.setattr(prepare, "look_at", lambda scan: replace(look_at(scan), subject="human"))


def prepared(scans, affine=AFFINE, **options):
    images = [
        scan if isinstance(scan, nib.Nifti1Image) else nib.Nifti1Image(scan, affine)
        for scan in scans.values()
    ]
    return PrepareScans(**options)(read_scans(images, list(scans), SEQUENCES))


def segmented(scans, model):
    affine = np.diag([-1.0, -1, 1, 1])
    images = {name: nib.Nifti1Image(scans[name], affine) for name in SEQUENCES if name in scans}
    return glioseg.segment(**images, model=model)


def with_skull(scan):
    distance_mm = ndimage.distance_transform_edt(scan == 0) * SPACING_MM
    return scan + np.int16(600 * ((distance_mm > 6) & (distance_mm < 13)))


def noisy(scan):
    noise = np.random.default_rng(0).normal(0, 8, (2, *scan.shape))
    return np.hypot(scan + noise[0], noise[1])


def z_scored(scan, whole=False):
    inside = (scan != 0) | whole
    return (scan - scan[inside].mean()) / scan[inside].std() * inside


def skull_in(scan, affine=AFFINE):
    return has_skull(read_scans([nib.Nifti1Image(scan, affine)], ["t1"], ["t1"]).reference)


CHANGES = [lambda scan: scan, noisy, z_scored, lambda scan: z_scored(noisy(scan), whole=True)]


@pytest.mark.parametrize("change", CHANGES)
def test_the_skull_is_seen_whatever_the_scaling_and_the_air(brain, change):
    assert not skull_in(change(brain["flair"]))
    assert skull_in(change(with_skull(brain["flair"])))


@pytest.mark.parametrize("change", CHANGES)
def test_real_skulls_are_seen_too(real_data, change):
    for name, expected in (("hospital", True), ("volumes", False)):
        for image in map(nib.load, glioseg.find_cases(real_data / name).cases[0].images[2:]):
            assert skull_in(change(voxels(image)), image.affine) == expected


@given(arrays(np.float32, array_shapes(min_dims=3, max_dims=3), elements=st.integers(-9, 999)))
def test_any_array_can_be_asked_for_its_skull(scan):
    assert has_skull(Volume(scan, np.eye(4))) in (True, False)


def test_a_head_is_never_segmented_as_a_brain(brain, volume_run, slice_run, monkeypatch):
    head = nib.Nifti1Image(with_skull(brain["flair"]), AFFINE)
    with pytest.raises(InputError, match="skull on"):
        glioseg.segment(flair=head, model=slice_run)
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    with pytest.raises(InputError, match=r'skull on.*pip install "\.\[scanner\]"'):
        glioseg.segment(flair=head, model=volume_run)


def test_a_head_that_is_declared_stripped_is_left_alone_but_never_shown(brain):
    scans = prepared({"flair": with_skull(brain["flair"])}, skull="stripped")
    assert scans.warnings == ["FLAIR seems to have its skull on, but was declared stripped."]
    assert not scans.review
    assert not scans.brain_only


def test_a_short_t1_does_not_cut_the_brain_of_the_other_heads(brain, monkeypatch):
    def extract(outline):  # the phantom's own brain, as far as the scan shows it
        truth = Volume(brain["t1"] > 0, AFFINE)
        return Volume(truth.on(outline.scan.grid, order=0), outline.scan.affine)

    monkeypatch.setattr(extraction, "extract_brain", extract)
    heads = {"flair": with_skull(brain["flair"]), "t1": with_skull(brain["t1"])[..., :35]}
    scans = prepared(heads, align="never")
    stripped = scans.reference.on(Volume(brain["t1"], AFFINE).grid, order=0)
    assert dice(stripped != 0, brain["t1"] > 0) > 0.99
    assert scans.warnings[0].startswith("T1 is short")
    assert scans.brain_only


def test_a_real_head_needs_no_option(real_data):
    (case,) = glioseg.find_cases(real_data / "hospital").cases
    scans = PrepareScans()(read_scans(case.images, case.sequences, SEQUENCES))
    assert scans.warnings == []
    assert set(scans.motions) == {"t1", "t1ce", "t2"}
    assert scans.header is scans.headers["flair"]
    assert 1100 < scans.brain().voxels.sum() / 1000 < 1700


@pytest.mark.usefixtures("as_human")
def test_sound_scans_pass_untouched(brain):
    scans = prepared(brain)
    assert all(np.shares_memory(scans.volumes[name].voxels, brain[name]) for name in SEQUENCES)
    assert (scans.warnings, scans.notes) == ([], [])


def test_the_checks_import_no_torch(phantoms):
    code = (
        "import sys, glioseg; from glioseg.pipeline.cases.checks import review_cases;"
        f"print(review_cases(glioseg.find_cases({str(phantoms)!r}).cases),"
        "{'torch', 'SimpleITK'} & set(sys.modules))"
    )
    assert python("-c", code).stdout.strip() == "Review(problems=[], warnings=[], notes=[]) set()"


def sparse_noise(scan):
    return np.int16(np.maximum(scan + np.random.default_rng(0).normal(0, 2, scan.shape), 0))


def z_scored_then_noisy(scan):
    return z_scored(scan) + np.random.default_rng(0).normal(0, 0.02, scan.shape)


def ringing(scan):
    return ndimage.shift(scan.astype(np.float32), 0.4, order=3)


def rounded_ringing(scan):
    return np.rint(ringing(scan)).clip(0).astype(np.uint16)


@pytest.mark.parametrize(
    "change", [noisy, sparse_noise, z_scored_then_noisy, ringing, rounded_ringing]
)
def test_noise_and_ringing_are_cleared_from_the_air(brain, change):
    scans = prepared({"flair": change(brain["flair"])})
    cleared = scans.reference.on(scans.header.grid)
    # Interpolation spreads a brain over one more voxel.
    assert dice(cleared != 0, brain["flair"] != 0) > (0.95 if "ring" in change.__name__ else 0.98)
    assert scans.notes == ["Cleared noise or ringing from the background of FLAIR."]


def test_ringing_leaves_the_mask_as_it_is(small, volume_run):
    clean = segmented(small, volume_run)
    rung = segmented({name: ringing(small[name]) for name in SEQUENCES}, volume_run)
    assert dice(voxels(rung.mask) > 0, voxels(clean.mask) > 0) > 0.9


def test_a_short_flair_costs_no_part_of_the_tumour(small, volume_run):
    result = segmented(small | {"flair": small["flair"][..., :32]}, volume_run)
    assert result.mask.shape == small["seg"].shape
    assert dice(voxels(result.mask)[..., 32:] > 0, small["seg"][..., 32:] > 0) > 0.6
    assert result.warnings[0].startswith("FLAIR is short: it covers only 49%")
    assert not any("edge" in warning for warning in result.warnings)


def test_the_grid_grows_where_no_sequence_covers_the_whole_brain(brain):
    upper = nib.Nifti1Image(brain["t2"], AFFINE).slicer[:, :, 20:]
    scans = prepared({"flair": brain["flair"][..., :40], "t2": upper})
    whole = Volume(brain["t2"] != 0, AFFINE)
    assert whole.on(scans.header.grid).sum() == scans.brain().voxels.sum() == whole.voxels.sum()
    assert [warning.split()[0] for warning in scans.warnings] == ["FLAIR", "T2"]


def test_the_mask_moves_to_the_space_of_the_sequence_that_is_whole(brain, phantom):
    shift = nib.affines.from_matvec(np.eye(3), [7.5, 0, 0])
    t2 = nib.Nifti1Image(brain["t2"], shift @ AFFINE)
    scans = prepared({"flair": brain["flair"][..., :45], "t2": t2})
    assert list(scans.volumes) == ["t2", "flair"]
    assert np.allclose(scans.header.grid.affine, t2.affine)
    assert np.allclose(scans.motions["flair"], np.linalg.inv(shift), atol=1)
    assert dice(scans.reference.on(scans.header.grid, order=0) > 0, brain["t2"] > 0) > 0.97


@pytest.mark.parametrize("padded", [False, True])
def test_a_tumour_at_the_edge_of_the_scans_is_warned_of(brain, phantom, padded):
    def warnings(top, **options):
        def cut(scan):
            return scan * (np.arange(SHAPE[2]) < top) if padded else scan[..., :top]

        scans = prepared({name: np.int16(cut(scan)) for name, scan in brain.items()}, **options)
        return mask_warnings(scans, Volume(cut(phantom["seg"]), AFFINE))

    assert "reaches the edge of the scans" in warnings(30)[0]
    assert warnings(48) == warnings(30, overrule=["coverage"]) == []


def test_segment_passes_on_the_warning_of_the_edge(small, volume_run):
    result = segmented({name: scan[..., :32] for name, scan in small.items()}, volume_run)
    assert any("reaches the edge of the scans" in warning for warning in result.warnings)


@pytest.mark.usefixtures("as_human")
@pytest.mark.parametrize("scales", [(0.5,) * 3, (0.1,) * 3, (1, 1, 0.5), (1.6,) * 3])
def test_an_implausible_size_is_refused_until_overruled(brain, scales):
    affine = AFFINE @ np.diag([*scales, 1])
    with pytest.raises(InputError, match=r"measures \d+x\d+x\d+ mm .* implausible size"):
        prepared(brain, affine)
    assert list(prepared(brain, affine, overrule=["size"]).volumes) == ["flair", "t1ce", "t2", "t1"]


@pytest.mark.usefixtures("as_human")
def test_a_crop_from_inside_the_brain_is_refused_and_a_slab_warned_of(brain):
    with pytest.raises(InputError, match="a crop of 65x65x65 mm"):
        prepared({name: scan[30:56, 30:56, 17:43] for name, scan in brain.items()})
    (warning,) = prepared({name: scan[..., 20:40] for name, scan in brain.items()}).warnings
    assert "only 50 mm of the brain from top to bottom" in warning


def test_wrong_content_is_refused_with_what_it_looks_like(brain):
    for changed, finding in [
        ({"flair": brain["t2"], "t2": brain["flair"]}, "FLAIR looks like a T2 scan"),
        ({"t1": brain["t1ce"], "t1ce": brain["t1"]}, "T1ce looks like a T1 scan"),
        ({"t1ce": brain["t1"] * 2}, "T1ce looks like a T1 scan, and its T1 is the same scan"),
        ({"t1ce": np.uint8(brain["t1"] > 0)}, "T1ce looks like a mask"),
    ]:
        with pytest.raises(InputError, match=finding):
            prepared(brain | changed)
        assert len(prepared(brain | changed, overrule=["sequence"]).volumes) == 4


def test_one_scan_that_contradicts_its_name_is_warned_of(brain):
    static = np.random.default_rng(0).integers(1, 900, SHAPE, np.int16)
    for name, scan, finding in [
        ("flair", brain["t2"], "The FLAIR scan looks like a T2 scan."),
        ("t1", brain["t1ce"], "The T1 scan looks like a T1ce scan"),
        ("t2", static, "T2 does not look like a human brain."),
    ]:
        assert prepared({name: scan}).warnings[0].startswith(finding)


@pytest.mark.parametrize(
    ("odds", "finding"),
    [
        ({"t1ce": -2}, "T1ce scan looks like a T1 scan without contrast"),
        ({"t1ce": 1, "t1": 2}, "T1 scan looks more like a T1ce"),
        ({"t1ce": 3.5, "t1": 3}, "T1 scan looks like a T1ce scan"),
        ({"t1ce": 7, "t1": 3}, None),
        ({"t1ce": -1, "t1": -3}, None),
    ],
)
def test_contrast_is_judged_against_the_patient_s_other_t1(brain, odds, finding):
    looks = {
        name: Look({"t1ce": -np.logaddexp(0, -x), "t1": -np.logaddexp(0, x)}, 0, "human")
        for name, x in odds.items()
    }
    outlines = {name: outline_of(Volume(brain[name], AFFINE)) for name in odds}
    assert [finding in text for text in content_warnings(looks, outlines)] == [True] * bool(finding)


def test_an_unknown_check_can_t_be_overruled(brain):
    with pytest.raises(InputError, match="Did you mean size"):
        prepared(brain, overrule=["sise"])


def test_unnamed_scans_are_named_by_their_voxels(phantom):
    scans = {name: Volume(scan, AFFINE) for name, scan in phantom.items()}
    chosen, passed = name_scans(scans)
    assert chosen == {name: name for name in SEQUENCES}
    assert passed == {"seg": "It looks like a mask."}
    assert "t2" in name_scans(scans, taken=["t2"])[1]
    with pytest.raises(InputError, match="both flair and again look like its FLAIR"):
        name_scans(scans | {"again": scans["flair"]})


def test_motion_is_recovered_and_the_mask_lies_on_the_reference(volume_run):
    phantom, rng = make_phantom(7, (120, 140, 100)), np.random.default_rng(1)
    motions = {"flair": np.eye(4), "t1ce": random_motion(rng, phantom["t1ce"])}
    images = {name: scanner_like(phantom[name], motion) for name, motion in motions.items()}
    assert motion_error_mm(images, motions, "t1ce") < 1
    result = glioseg.segment(**images, model=volume_run)
    assert result.notes[0].startswith("Aligned T1ce to FLAIR")
    assert np.array_equal(result.mask.affine, images["flair"].affine)
    assert dice(voxels(result.mask) > 0, voxels(phantom["seg"])[..., 2::5] > 0) > 0.7


@pytest.mark.parametrize(("odd", "reference"), [("t1ce", "flair"), ("flair", "t1ce")])
def test_a_sequence_shifted_inside_one_mask_is_moved_back(brain, odd, reference):
    shifted = np.roll(brain[odd], 2, axis=1)
    inside = (shifted > 0) & (brain[odd] > 0)
    scans = prepared({name: scan * inside for name, scan in (brain | {odd: shifted}).items()})
    assert (next(iter(scans.volumes)), list(scans.motions)) == (reference, [odd])
    centre_mm = nib.affines.apply_affine(AFFINE, np.array(SHAPE) / 2)
    moved_mm = nib.affines.apply_affine(scans.motions[odd], centre_mm) - centre_mm
    assert moved_mm == pytest.approx([0, -2 * SPACING_MM, 0], abs=1)


def stranger(name):
    """Return another patient's scan, of another shape, whose tumour lies elsewhere."""
    scan = voxels(make_phantom(5, (70, 96, 60), SPACING_MM)[name])
    return np.ascontiguousarray(scan.transpose(1, 0, 2))


@pytest.mark.parametrize("odd", ["t2", "flair"])
def test_a_sequence_that_can_t_be_aligned_costs_only_itself(brain, odd):
    scans = prepared(brain | {odd: stranger(odd)})
    assert set(scans.volumes) == set(SEQUENCES) - {odd}
    assert "was left out" in scans.warnings[0]
    with pytest.raises(InputError, match="does not match"):
        rigid_motion(Volume(brain["t1"], AFFINE), Volume(stranger(odd), AFFINE))


def test_manifest_s_review_has_the_findings_of_segmenting(small, tmp_path):
    for case, changed in {
        "short": {"flair": small["flair"][..., :32]},
        "swapped": {"flair": small["t2"], "t2": small["flair"]},
    }.items():
        for name in ("flair", "t2"):
            save(tmp_path / case / f"{name}.nii.gz", (small | changed)[name])
    cases = glioseg.find_cases(tmp_path).cases
    problems, warnings, notes = review_cases(cases)
    assert [str(problem)[:45] for problem in problems] == [
        "swapped: its FLAIR looks like a T2 scan, and "
    ]
    assert str(warnings[0]).startswith("short: FLAIR is short")
    assert str(notes[0]).startswith("short: The mask lies on the grid of T2")
    assert review_cases(cases, overrule=["sequence"]).problems == []


def test_the_classifier_can_be_trained_again(phantoms, tmp_path):
    brains, heads = np.split(np.array(training.training_cases([phantoms])[:2], object), 2)
    examples = with_synthetic_examples(real_examples(brains, heads), count=6)
    training.write_classifier(training.train_classifier(examples, 12), tmp_path / "new.onnx")
    slices = np.random.default_rng(0).random((3, 1, 96, 96), np.float32)
    (logits,) = open_session(tmp_path / "new.onnx").run(None, {"slices": slices})
    assert logits.shape == (3, 9)
    assert np.isfinite(logits).all()
