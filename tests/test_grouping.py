"""Layouts of public data sets and of hospitals, as empty files: names alone must settle these."""

import re
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glioseg import InputError, find_cases
from glioseg.pipeline.cases.masks import find_masks
from glioseg.pipeline.cases.visits import in_visit_order

FOUR = "t1ce t1 t2 flair"


def expand(text):
    """Spell out each `<a|b>`; one that is repeated in a path takes the same value there."""
    for line in text.split("\n"):
        groups = list(dict.fromkeys(re.findall(r"<.*?>", line)))
        for values in product(*(group[1:-1].split("|") for group in groups)):
            path = line.strip()
            for group, value in zip(groups, values, strict=True):
                path = path.replace(group, value)
            yield from [path] * bool(path)


def touch(root, text):
    for name in expand(text):
        path = root / (
            name if re.search(r"\.(nii|nii\.gz|mha|nrrd|zip|png)$", name) else f"{name}.nii.gz"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return root


# Each layout's files, and its cases as `id;patient;visit;sequences;part of the mask's name`.
LAYOUTS = {
    "captk": (
        "<p1|p2>/<FL|T1|T1CE|T2>_to_SRI<|_brain>\n<p1|p2>/brainMask_SRI",
        f"<p1|p2>;<p1|p2>;;{FOUR};",
    ),
    "unknown words that all share": ("<p1|p2>/<flair|t1>_xyzzy", "<p1|p2>;<p1|p2>;;t1 flair;"),
    "ucsf": (
        """UCSF-PDGM-0004_nifti/UCSF-PDGM-0004_<FLAIR|T1|T1c|T2|SWI><|_bias>
        UCSF-PDGM-0004_nifti/UCSF-PDGM-0004_<ADC|DTI_eddy_FA|DTI_eddy_MD|ASL>
        UCSF-PDGM-0004_nifti/UCSF-PDGM-0004_<brain|brain_parenchyma|tumor>_segmentation
        UCSF-PDGM-0004_FU007d_nifti/UCSF-PDGM-0004_FU007d_FLAIR""",
        f"UCSF-PDGM-0004;UCSF-PDGM-0004;;{FOUR};tumor\n"
        "UCSF-PDGM-0004_FU007d;UCSF-PDGM-0004;FU007d;flair;",
    ),
    "upenn": (
        """images_structural<|_unstripped>/UPENN-GBM-00001_<11|21>/UPENN-GBM-00001_<11|21>_<FLAIR|T1|T1GD|T2><|_unstripped>
        images_DTI/UPENN-GBM-00001_11/UPENN-GBM-00001_11_DTI_<FA|AD>
        automated_segm/UPENN-GBM-00001_<11|21>_automated_approx_segm
        images_segm/UPENN-GBM-00001_11_segm""",
        f"UPENN-GBM-00001_11;UPENN-GBM-00001;11;{FOUR};11_segm\n"
        f"UPENN-GBM-00001_21;UPENN-GBM-00001;21;{FOUR};approx",
    ),
    "egd": (
        "EGD-<0001|0002>/MR_EGD-<0001|0002>/<1_T1/NIFTI/T1|2_T1GD/NIFTI/T1GD|3_T2/NIFTI/T2"
        "|4_FLAIR/NIFTI/FLAIR|5_MASK/NIFTI/MASK>",
        f"MR_EGD-<0001|0002>;MR_EGD-<0001|0002>;;{FOUR};MASK",
    ),
    "lumiere": (
        """Imaging/Patient-001/week-<000-1|044>/<CT1|T1|T2|FLAIR>
        Imaging/Patient-001/week-<000-1|044>/DeepBraTumIA-segmentation/atlas/skull_strip/<ct1|t1|t2|flair>_skull_strip
        Imaging/Patient-001/week-<000-1|044>/DeepBraTumIA-segmentation/atlas/skull_strip/brain_mask
        Imaging/Patient-001/week-<000-1|044>/DeepBraTumIA-segmentation/atlas/segmentation/seg_mask
        Imaging/Patient-001/week-<000-1|044>/HD-GLIO-AUTO-segmentation/registered/<segmentation|CT1_r2s_bet_reg>""",
        f"Patient-001_week-<000-1|044>;Patient-001;week-<000-1|044>;{FOUR};seg_mask",
    ),
    "visits by week": (
        "<Patient-1/week-000|Patient-1/week-013|Patient-2/week-000>/<FLAIR|seg_mask>",
        "Patient-1_<week-000|week-013>;Patient-1;<week-000|week-013>;flair;seg\n"
        "Patient-2_week-000;Patient-2;week-000;flair;seg",
    ),
    "visits by date": (
        "<anna/2020-01-05|anna/2020-06-01|ben/2021-02-03>/flair",
        "anna_<2020-01-05|2020-06-01>;anna;<2020-01-05|2020-06-01>;flair;\n"
        "ben_2021-02-03;ben;2021-02-03;flair;",
    ),
    "visits in files' names": (
        "<p1|p2>_<baseline|fu1>_<flair|t1|seg>",
        "<p1|p2>_<baseline|fu1>;<p1|p2>;<baseline|fu1>;t1 flair;seg",
    ),
    "visits behind the sequence": (
        "p1_<flair|t1>_<pre_op|v2|20200101>",
        "p1_<pre_op|v2|20200101>;p1;<pre_op|v2|20200101>;t1 flair;",
    ),
    "visits alone in files' names": (
        "<anna|ben>/<preop|postop>_<flair|t1|seg>",
        "<anna|ben>_<preop|postop>;<anna|ben>;<preop|postop>;t1 flair;seg",
    ),
    "time points called t1 and t2": (
        "p1_<t1|t2>_<flair|t1|t2>",
        "p1_<t1|t2>;p1;<t1|t2>;t1 t2 flair;",
    ),
    "visits above patients": (
        "<baseline|followup>/<anna|ben>/flair",
        "<baseline|followup>_<anna|ben>;<anna|ben>;<baseline|followup>;flair;",
    ),
    "one patient's visits": ("<pre|post>/<flair|t1>", "<pre|post>;root;<pre|post>;t1 flair;"),
    "masks apart from visits": (
        "images/<p1|p2>/<tp1|tp2>/flair\nlabels/<p1|p2>_<tp1|tp2>",
        "images_<p1|p2>_<tp1|tp2>;<p1|p2>;<tp1|tp2>;flair;<p1|p2>_<tp1|tp2>",
    ),
    "two hospitals' patient 1": (
        "site_<a|b>/<001|002>/flair",
        "site_<a|b>_<001|002>;site_<a|b>_<001|002>;;flair;",
    ),
    "one patient in two splits": ("<train|test>/p1/flair", "<train|test>_p1;p1;;flair;"),
    "folder per sequence": (
        "<flair|t1|t1ce|t2|seg>/BraTS2021_<00001|00002>_<flair|t1|t1ce|t2|seg>",
        f"BraTS2021_<00001|00002>;BraTS2021_<00001|00002>;;{FOUR};<00001|00002>_seg",
    ),
    "folder per sequence of each patient": (
        "<p1|p2>/<FLAIR|T1|T1_post|mask>/image",
        "<p1|p2>;<p1|p2>;;t1ce t1 flair;image",
    ),
    "brats 2015": (
        "HGG/brats_tcia_pat153_<0002|0109>/VSD.Brain.XX.O.<MR_Flair.1|MR_T1.2|MR_T1c.3|MR_T2.4|OT.5>"
        "/VSD.Brain.XX.O.<MR_Flair.1|MR_T1.2|MR_T1c.3|MR_T2.4|OT.5>.mha",
        f"brats_tcia_pat153_<0002|0109>;brats_tcia_pat153;<0002|0109>;{FOUR};OT",
    ),
    "files that Kaggle unpacked into folders": (
        """BraTS-GLI-00000-000/BraTS-GLI-00000-000-<t1n|t2w|seg>.nii
        BraTS-GLI-00000-000/BraTS-GLI-00000-000-t1c.nii/00000057_brain_t1ce.nii
        BraTS-GLI-00000-000/BraTS-GLI-00000-000-t2f.nii/00000057_brain_flair.nii""",
        f"BraTS-GLI-00000-000;BraTS-GLI-00000;000;{FOUR};seg",
    ),
    "tcia's export, converted": (
        "TCGA-99-0006/<08-23-1996-NA-MRI BRAIN-123|01-02-1997-NA-MRI-45>"
        "/<5.000000-AX T2 FLAIR-678|7.000000-AX T1 POST-91|3.000000-DWI-11>/image",
        "TCGA-99-0006_<08-23-1996-NA-MRI BRAIN-123|01-02-1997-NA-MRI-45>;TCGA-99-0006;"
        "<08-23-1996-NA-MRI BRAIN-123|01-02-1997-NA-MRI-45>;t1ce flair;",
    ),
    "dcm2niix by series": (
        "<anna|ben>/<1_localizer|5_t2_tirm_tra_dark-fluid|6_t2_tse_tra_p2|7_t1_mprage_sag_p2_iso"
        "|9_t1_mprage_sag_p2_iso_KM|12_ep2d_diff_ADC>",
        f"<anna|ben>;<anna|ben>;;{FOUR};",
    ),
    "dcm2niix in one folder": (
        "<anna|ben>_<Ax_T2_FLAIR_20200101120000_5|Ax_T1_+C_20200101120000_9>",
        "<anna|ben>_20200101;<anna|ben>;20200101;t1ce flair;",
    ),
    "xnat": (
        "S01/scans/<5-T2_FLAIR|6-T1_MPRAGE>/resources/NIFTI/files/image",
        "S01;S01;;t1 flair;",
    ),
    "bids": (
        """sub-1/ses-a/anat/sub-1_ses-a_<ce-none_T1w|ce-gad_T1w|run-1_FLAIR|run-2_FLAIR|T2starw>
        sub-1/ses-a/anat/sub-1_ses-a_mod-T1w_defacemask
        sub-1/ses-<a|b>/dwi/sub-1_ses-<a|b>_dwi
        derivatives/fmriprep/sub-1/ses-a/anat/sub-1_ses-a_<desc-preproc_T1w|desc-brain_mask|label-GM_probseg|desc-aseg_dseg>
        derivatives/manual/sub-1/ses-a/anat/sub-1_ses-a_space-T1w_label-tumor_mask""",
        "sub-1_ses-a;sub-1;ses-a;t1ce t1 flair;label-tumor",
    ),
    "raw and processed": ("<raw|processed>/p1/<flair|t1>", "p1;p1;;t1 flair;"),
    "contrast in front": ("<p1|p2>_<pre_t1|post_t1|flair>", "<p1|p2>;<p1|p2>;;t1ce t1 flair;"),
    "corrected and automatic": (
        "p1/<flair|seg_auto|seg_corrected|prediction|enhancing_mask>",
        "p1;p1;;flair;corrected",
    ),
    "a template among cases": ("p1/flair\nMNI152_T1_1mm\natlas/labels_aseg", "p1;p1;;flair;"),
    "patients called like descriptions": (
        "<JS|BC|SS|bravo>_flair",
        "<JS|BC|SS|bravo>;<JS|BC|SS|bravo>;;flair;",
    ),
    "numbered like descriptions": (
        "<N1|N4|IM01|IM02|tumor1|tumor2|GM_01>_<flair|seg>\nmore/<N2|N3>/flair",
        "<N1|N4|IM01|IM02|tumor1|tumor2|GM_01>;<N1|N4|IM01|IM02|tumor1|tumor2|GM_01>;;flair;seg\n"
        "<N2|N3>;<N2|N3>;;flair;",
    ),
    "ids with letters that name a kind of scan": (
        "<flair|labels>/Brats18_CBICA_ASL_9",
        "Brats18_CBICA_ASL_9;Brats18_CBICA_ASL_9;;flair;ASL",
    ),
    "sequences in brackets": (
        "p1 (<FLAIR|T1|seg>)\n[<FLAIR|T1|seg>] p2",
        "<p1|p2>;<p1|p2>;;t1 flair;seg",
    ),
    "numbered series": ("anna/<series5_flair|series7_t1>", "anna;anna;;t1 flair;"),
    "single scans of several patients": (
        "<anna_flair|ben_flair|carl_t1>",
        "<anna|ben>;<anna|ben>;;flair;\ncarl;carl;;t1;",
    ),
    "the ids of release 0.1.0": (
        "<p1|p2>/anat/flair\np3_<flair|t1>_bias\nimg_flair_<04|05>",
        "<p1|p2>_anat;<p1|p2>;;flair;\np3_bias;p3;;t1 flair;\n<04|05>;<04|05>;;flair;",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_its_cases_and_accounts_for_every_file(layout, tmp_path):
    files, expected = LAYOUTS[layout]
    root = touch(tmp_path / "root", files)
    found = find_cases(root)
    assert found.problems == []
    rows = {row[0]: row[1:] for row in (line.split(";") for line in expand(expected))}
    assert {c.id: [c.patient, c.visit, " ".join(c.sequences)] for c in found.cases} == {
        case: row[:3] for case, row in rows.items()
    }
    for case in found.cases:
        assert rows[case.id][3] in case.label.name if rows[case.id][3] else case.label is None
    used = [str(path) for case in found.cases for path in case.files]
    every = [str(path) for path in root.rglob("*") if path.is_file()]
    assert sorted(used + [file.path for file in found.passed_over]) == sorted(every)
    assert all(file.reason.endswith(".") for file in found.passed_over)


def one_of(text):
    return st.sampled_from([choice.split("|") for choice in text.split(";")])


@given(
    one_of(
        "p1|p2;Patient 01|Patient 10;anna|ben;001|017;LGG-104|LGG-210;PD-01|PD-02;Li_X|Müller_H"
    ),
    one_of(";visit1|visit2;2020-01-05|2021-03-04;pre|post;baseline|followup;v1|v2;3months|1year"),
    one_of(
        "flair|t1ce|seg;T2_FLAIR|T1w_gd|label;fla_bet|t1c_bet|seg_manual;Ax T2 FLAIR|Ax T1 +C|GT"
    ),
    one_of("{folder}/{role};{name}_{role};{role}_{name};{role}/{name};{folder}/{role}/image"),
    st.booleans(),
)
def test_any_mixture_of_habits_gives_the_same_cases(
    tmp_path_factory, patients, visits, roles, layout, masks_apart
):
    root, expected = tmp_path_factory.mktemp("study"), {}
    for patient, visit in product(patients, visits):
        parts = [patient, visit] if visit else [patient]
        folder, name = "/".join(parts), "_".join(parts)
        files = [layout[0].format(folder=folder, name=name, role=role) for role in roles]
        files[2] = f"labels/{name}" if masks_apart else files[2]
        touch(root, "\n".join(files))
        expected[frozenset(root / f"{file}.nii.gz" for file in files)] = patient, visit
    found = find_cases(root)
    assert {frozenset(case.files): (case.patient, case.visit) for case in found.cases} == expected
    assert {case.sequences for case in found.cases} == {("t1ce", "flair")}


@pytest.mark.parametrize(
    ("names", "chosen", "rule"),
    [
        ("<t1|flair><|_bias>", "flair.", "least processed"),
        ("<t1|flair><|_bet>", "flair_bet", "without the skull"),
        ("<t1|flair|flair_bet>", "flair.", "like most other sequences"),
        ("<t1|flair_ax|flair_sag>", "flair_ax", "axial"),
        ("sub-1_run-<2|10>_FLAIR", "run-10", "last run"),
        ("<t1|flair|flair_xyzzy>", "flair.", "plainest"),
    ],
)
def test_variants_are_chosen_by_a_stated_rule(tmp_path, names, chosen, rule):
    found = find_cases(touch(tmp_path / "p1", names))
    (case,) = found.cases
    assert chosen in case.images[-1].name
    assert rule in case.notes
    assert rule in found.summary()


def test_two_raters_leave_a_case_to_segment_but_not_to_score(tmp_path):
    root = touch(tmp_path, "p1/<flair|seg_rater1|seg_rater2>")
    (case,) = find_cases(root).cases
    assert (case.label, "could be its mask" in case.warnings) == (None, True)
    with pytest.raises(InputError, match="could be its mask"):
        find_masks(root)


@pytest.mark.parametrize("names", ["p2/<dwi|adc>", "p2/scans.zip", "p2/slice.png", "p2/unreadable"])
def test_a_patient_s_folder_that_gives_no_case_is_a_failure(tmp_path, names):
    found = find_cases(touch(tmp_path, f"p1/flair\nmisc/whatever\nfigures/a.png\n{names}"))
    assert ([case.id for case in found.cases], [p.case for p in found.problems]) == (["p1"], ["p2"])
    assert len(found.passed_over) == 2 + len(list(expand(names)))


def test_a_pattern_settles_what_names_cannot(tmp_path):
    root = touch(tmp_path, "<x_1|y_2>/<b|c>.<T1_post|flair|gt>\nnotes/a")
    pattern = "{patient}/{visit}.{sequence}.nii.gz"
    for found in (find_cases(root / pattern), find_cases(root, pattern=pattern)):
        described = [(c.id, c.patient, c.visit, c.sequences, bool(c.label)) for c in found.cases]
        assert described == [
            (f"{p}_{v}", p, v, ("t1ce", "flair"), True) for p in ("x_1", "y_2") for v in "bc"
        ]
        assert [file.reason for file in found.passed_over] == [
            f"It does not match the pattern {pattern}."
        ]
    flat = find_cases(touch(tmp_path / "flat", "a_1_<T1_post|t2>") / "{case}_{sequence}.nii.gz")
    assert [(case.id, case.sequences) for case in flat.cases] == [("a_1", ("t1ce", "t2"))]
    for wrong, finding in (
        ("{patinet}.nii", "Did you mean patient"),
        ("{case}.mha", "does not match"),
    ):
        with pytest.raises(InputError, match=finding):
            find_cases(root / wrong)


def test_data_sets_side_by_side_keep_their_schemes_and_share_patients(tmp_path):
    root = touch(
        tmp_path,
        """brats/<HGG/BraTS20_Training_004|LGG/BraTS20_Training_301>_<flair|seg>
        heads/<TCGA-DU-7304|p1>/<flair|seg>
        ours/<p1|p2>/<flair|seg>""",
    )
    (root / "heads/dataset.json").write_text('{"labels": {"tumour": 1}}')
    for data in (root, [root / name for name in ("brats", "heads", "ours")]):
        cases = find_cases(data, labels="decathlon").cases
        assert {case.id: (case.dataset, str(case.scheme), case.patient) for case in cases} == {
            "BraTS20_Training_004": ("brats", "brats2020", "BraTS20_Training_004"),
            "BraTS20_Training_301": ("brats", "brats2020", "BraTS20_Training_301"),
            "TCGA-DU-7304": ("heads", "binary", "BraTS20_Training_301"),
            "heads_p1": ("heads", "binary", "p1"),
            "ours_p1": ("ours", "decathlon", "p1"),
            "p2": ("ours", "decathlon", "p2"),
        }
    for part in ("brats", "ours"):
        assert {case.dataset for case in find_cases(root / part).cases} == {""}


def test_a_folder_of_masks_alone(tmp_path):
    names = """<a|a_corrected|p1_seg|p2_pred|p3_brain|c (1)_seg|d 100%_seg>
        <b/Segmentation|p4/visit1/seg|p4/visit2/seg>"""
    cases = find_masks(touch(tmp_path, names)).cases
    assert {case.id: (case.patient, case.label.name.split(".")[0]) for case in cases} == {
        "a": ("a", "a_corrected"),
        "b": ("b", "Segmentation"),
        "c (1)": ("c (1)", "c (1)_seg"),
        "d 100%": ("d 100%", "d 100%_seg"),
        "p1": ("p1", "p1_seg"),
        "p2": ("p2", "p2_pred"),
        "p3_brain": ("p3", "p3_brain"),
        "p4_visit1": ("p4", "seg"),
        "p4_visit2": ("p4", "seg"),
    }


@pytest.mark.parametrize(
    "visits",
    [
        "week-000-1|week-000-2|week-2|week-13",
        "ses-2|ses-10",
        "|FU007d",
        "baseline|6 weeks|3months|1 year",
        "preop|postop|fu1|fu2|recurrence",
        "ses-pre|ses-post",
        "2019-12-31|20200101|2020.02.01",
        "12-25-2003-NA-MRI-99|01-02-2004-NA-MRI-11",
        "25.12.2003|03.02.2004|01.03.2004",
        "Dec 2020|3 February 2021|april2021",
        "000|001|100",
        "25122003|03022004",
        "03-04-2003-NA-MRI-12345|04-03-2003-NA-MRI-01234",
    ],
)
def test_visits_go_by_date_or_number(visits):
    expected = visits.split("|")
    assert in_visit_order(reversed(expected)) == in_visit_order(sorted(expected)) == expected


@pytest.mark.parametrize(
    "visits",
    [
        "a|b",
        "03.04.21|02.05.21",
        "11-2020|02-2021",
        "03-04-2021|04-03-2021",
        "|",
        "v1|visit1",
        "fu1|2021-03-04",
    ],
)
def test_spelling_never_orders_visits(visits):
    with pytest.raises(InputError, match="order of the visits"):
        in_visit_order(visits.split("|"))
