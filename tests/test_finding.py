import hashlib
import json
import os
import shutil
import tarfile

import numpy as np
import pytest

from glioseg import InputError, find_cases
from glioseg.cli import main
from tests.helpers import SEQUENCES, python, save, scans_of, voxels
from tests.layouts import LAYOUTS


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def files_of(case):
    return {name: path.name for name, path in zip(case.sequences, case.images, strict=True)}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_scans_and_regions(layout, phantoms, tmp_path):
    from glioseg.transforms import whole_volume_preprocessing

    root = tmp_path / "Données de l'étude"
    labels = LAYOUTS[layout](phantoms / "phantom_000", root)
    touch(root, "notes.txt", "._flair.nii.gz", "__MACOSX/x/t1.nii.gz", "atlas.nii.gz")
    found = find_cases(root, labels)
    assert (len(found.cases), found.problems) == (1, [])
    prepare = whole_volume_preprocessing()
    ours, expected = prepare(found.items()[0]), prepare(find_cases(phantoms).items()[0])
    assert np.array_equal(ours["label"], expected["label"])
    assert np.allclose(ours["image"], expected["image"], atol=1e-4)


def test_kaggle_s_copy(tmp_path):
    training = "BraTS2020_TrainingData/MICCAI_BraTS2020_TrainingData"
    scans = [f"{training}/BraTS20_Training_355/BraTS20_Training_355_{n}.nii" for n in SEQUENCES]
    twin = "BraTS2020_ValidationData/M/BraTS20_Validation_001/BraTS20_Validation_001_t2.nii"
    odd = f"{training}/BraTS20_Training_355/W39_1998.09.19_Segm.nii"
    labelled, unlabelled = find_cases(touch(tmp_path, *scans, twin, odd, f"{training}/a.csv")).cases
    assert (labelled.id, labelled.label) == ("BraTS20_Training_355", tmp_path / odd)
    assert (unlabelled.id, unlabelled.label) == ("BraTS20_Validation_001", None)


def test_a_flat_folder_keeps_patients_apart(tmp_path):
    names = ("p_b_flair.nii", "p_b_T1_post.nii", "p_c_flair.nii", "p_c_t1.nii", "p_c_gt.nii")
    first, second = find_cases(touch(tmp_path, *names, "p_b_brain_mask.nii")).cases
    assert (first.id, files_of(first), first.label) == (
        "p_b",
        {"t1ce": names[1], "flair": names[0]},
        None,
    )
    assert (second.id, files_of(second)) == ("p_c", {"t1": names[3], "flair": names[2]})
    assert (second.label.name, second.scheme) == (names[4], None)


def test_another_patient_s_mask_is_not_adopted(tmp_path):
    found = find_cases(touch(tmp_path, "p1_flair.nii", "p2_seg.nii"))
    assert (found.cases[0].label, found.problems[0].case) == (None, "p2")


def test_visits_get_their_own_ids_and_share_a_patient(tmp_path):
    cases = find_cases(touch(tmp_path, *(f"{p}/{v}/flair.nii" for p in "ab" for v in "12"))).cases
    assert [(c.id, c.patient) for c in cases] == [(f"{p}_{v}", p) for p in "ab" for v in "12"]


@pytest.mark.parametrize(
    ("names", "finding"),
    [
        (["notes.txt"], "holds no cases"),
        (["a/t1.nii", "a/T1w.nii.gz"], "are its t1"),
        (["a/T1_FLAIR.nii"], "could be flair or t1"),
        (["5_flair.nii", "7_t1.nii"], "one case or several"),
        (["a/seg.nii"], "no scan"),
    ],
)
def test_ambiguity_is_named(tmp_path, names, finding):
    with pytest.raises(InputError, match=finding):
        find_cases(touch(tmp_path, *names))


def test_a_datalist_never_goes_by_sort_order(tmp_path):
    names = [f"{letter}.nii" for letter in "abcd"]
    (touch(tmp_path, *names) / "list.json").write_text(json.dumps({"training": [{"image": names}]}))
    with pytest.raises(InputError, match="nothing says which sequences"):
        find_cases(tmp_path / "list.json")


@pytest.mark.parametrize(
    "text",
    [
        "case,flair,t1ce,label\n007,é a/x.nii,é a/y.nii,\n",
        "\ufeffMy study;;;\r\n\r\nCase ID; T1 post ;FLAIR;Mask\r\n"
        "007;é a\\y.nii ; é a\\x.nii;NA\r\n;;;\r\n",
        "case,flair,t1ce\n007,e\u0301 a/x.nii,e\u0301 a/y.nii\n",
        'sep=\t\nid\tflair\tt1c\tage\n"007"\t"é a/x.nii"\t"é a/y.nii"\t61,5',
    ],
)
def test_a_csv_as_spreadsheets_save_it(tmp_path, text):
    (touch(tmp_path, "é a/x.nii", "é a/y.nii") / "cases.csv").write_bytes(text.encode())
    (case,) = find_cases(tmp_path / "cases.csv").cases
    assert (case.id, files_of(case), case.label) == (
        "007",
        {"t1ce": "y.nii", "flair": "x.nii"},
        None,
    )


def test_an_id_cannot_leave_the_output_folder_or_take_another_s_name(tmp_path):
    table = "case,flair\n../up,a.nii\nA,b.nii\na,c.nii\nfine,d.nii\n"
    (touch(tmp_path, *(f"{name}.nii" for name in "abcd")) / "cases.csv").write_text(table)
    found = find_cases(tmp_path / "cases.csv")
    assert [case.id for case in found.cases] == ["fine"]
    assert {problem.case for problem in found.problems} == {"../up", "A", "a"}


def test_manifest_reports_every_problem_at_once_without_torch(data):
    scans = [scans_of(data / f"phantom_00{n}") for n in range(5)]
    shutil.copy(scans[0]["t1"], scans[0]["t1ce"])
    scans[1]["t2"].write_bytes(scans[1]["t2"].read_bytes()[:-50])
    mask = data / "phantom_002/phantom_002_seg.nii.gz"
    save(mask, np.minimum(voxels(mask), 3), np.diag([-1, -1, 1, 1]))
    save(data / "phantom_003/phantom_003_seg.nii.gz", np.zeros((5, 5, 5), np.uint8))
    shutil.copy(scans[4]["flair"], data / "phantom_005/phantom_005_flair.nii.gz")
    script = (
        "import sys; from glioseg.cli import main; "
        "print(main(['manifest', sys.argv[1], '--voxels']), 'torch' in sys.modules)"
    )
    lines = python("-c", script, data).stdout.splitlines()
    findings = dict(line.split(": ", 1) for line in lines if line.startswith("phantom"))
    expected = {0: "same scan", 1: "truncated", 2: "value 3", 3: "5x5x5", 5: "repeats a scan"}
    assert len(findings) == len(expected)
    assert all(text in findings[f"phantom_00{n}"] for n, text in expected.items())
    assert lines[-1] == "1 False"


def test_manifest_finds_a_patient_on_both_sides(phantoms, tmp_path, capsys):
    rows = [
        f"{n},anna,{side},{scans_of(phantoms / f'phantom_00{n}')['flair']}"
        for n, side in enumerate(["train", "val"])
    ]
    (tmp_path / "a.csv").write_text("\n".join(["case,patient,split,flair", *rows]))
    assert main(["manifest", str(tmp_path / "a.csv")]) == 1
    assert "both sides" in capsys.readouterr().out


def test_the_decathlon_download_is_checked(phantoms, tmp_path):
    LAYOUTS["decathlon"](phantoms / "phantom_000", tmp_path / "Task01_BrainTumour")
    with tarfile.open(archive := tmp_path / "mirror.tar", "w") as tar:
        tar.add(tmp_path / "Task01_BrainTumour", "Task01_BrainTumour")
    command = ["download", "-o", str(tmp_path / "out"), "--url", archive.as_uri()]
    assert main(command) == 1  # not the published checksum
    assert not list((tmp_path / "out").glob("Task*"))
    assert main([*command, "--md5", hashlib.md5(archive.read_bytes()).hexdigest()]) == 0
    assert str(find_cases(tmp_path / "out").cases[0].scheme) == "decathlon"


@pytest.mark.parametrize(
    "content",
    [
        {"training": [{"image": ["a.nii", "b.nii"]}], "validation": None, "test": None},
        {"training": [{"image": ["a.nii", "b.nii"], "label": None, "sequences": None}]},
        {"training": [{"image": ["a.nii", "b.nii"]}], "modality": {"T1": 1, "FLAIR": "0"}},
        {"train": [{"FLAIR": "a.nii", "T1w": "b.nii"}], "splits": None, "labels": None},
    ],
)
def test_a_datalist_as_other_tools_write_it(tmp_path, content):
    path = touch(tmp_path, "a.nii", "b.nii") / "list.json"
    path.write_text(json.dumps({"modality": ["FLAIR", "T1"]} | content))
    assert files_of(find_cases(path).cases[0]) == {"flair": "a.nii", "t1": "b.nii"}


@pytest.mark.parametrize(
    ("name", "text", "finding"),
    [
        ("a.json", '{"training": ["a.nii"], "modality": {"a": "b"}}', "`modality` is unclear"),
        ("a.json", '{"training": "a.nii"}', "not a list"),
        ("a.json", '{"training": [null, 5]}', "gives no scan"),
        ("a.json", "null", "lists no cases"),
        ("a.csv", 'case,flair\n"p1,a.nii\np2,a.nii\n', "line 2 opens a quote"),
        ("a.csv", 'case,flair\np1,"a.nii\n' + "p2,a.nii\n" * 20_000, "line 2 opens a quote"),
    ],
    ids=range(6),
)
def test_a_broken_list_is_refused_with_the_cause(tmp_path, name, text, finding):
    (touch(tmp_path, "a.nii") / name).write_text(text)
    with pytest.raises(InputError, match=finding):
        find_cases(tmp_path / name)


def test_a_table_s_visits_tell_a_patient_s_rows_apart(tmp_path):
    table = "patient,visit,flair\nanna,2020/01/05,a.nii\nanna,2021/01/05,b.nii\nben,1,c.nii\n"
    (touch(tmp_path, "a.nii", "b.nii", "c.nii") / "a.csv").write_text(table)
    assert [(c.id, c.patient, c.visit) for c in find_cases(tmp_path / "a.csv").cases] == [
        ("anna_2020-01-05", "anna", "2020/01/05"),
        ("anna_2021-01-05", "anna", "2021/01/05"),
        ("ben", "ben", "1"),
    ]


def test_accented_names_in_an_ascii_locale(phantoms, tmp_path):
    shutil.copytree(phantoms / "phantom_000", tmp_path / "Müller")
    row = "Zoë,Müller/phantom_000_flair.nii.gz,Müller/phantom_000_seg.nii.gz"
    (tmp_path / "a.csv").write_text(f"case,flair,label\n{row}\n", encoding="utf-8")
    (tmp_path / "masks").mkdir()
    shutil.copy(tmp_path / "Müller/phantom_000_seg.nii.gz", tmp_path / "masks/Zoë.nii.gz")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = ("evaluate", "masks", "a.csv", "-o", "out", "--labels", "brats2020")
    python("-m", "glioseg", *command, cwd=tmp_path, env=ascii_only)
    for name in ("scores.csv", "report.html", "cases/Zoë.html"):
        assert "Zoë" in (tmp_path / "out" / name).read_text(encoding="utf-8")
