import json
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from monai.data import load_decathlon_datalist

from glioseg import find_cases
from glioseg.cli import main
from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.overlap import Overlap, overlap
from glioseg.pipeline.cases.splits import split_cases
from glioseg.pipeline.training.cohort import find_cohort
from tests.helpers import ROOT, read

MANIFEST = read(ROOT / "data_manifest.json")


def ids(sides):
    return {side: {case.id for case in cases} for side, cases in sides.items()}


@pytest.mark.parametrize(
    ("split", "shares"),
    [("middle_slice", [0.7, 0.3]), ("multiclass", [0.68, 0.2, 0.12]), ("whole_volume", [0.8, 0.2])],
)
def test_the_fixed_splits_part_all_369_patients_by_grade(split, shares):
    keys = MANIFEST["splits"][split].values()
    sides = [load_decathlon_datalist(ROOT / "data_manifest.json", True, key) for key in keys]
    assert sorted(entry["id"] for side in sides for entry in side) == sorted(MANIFEST["patients"])
    for side, share in zip(sides, shares, strict=True):
        grades = Counter(MANIFEST["patients"][entry["id"]]["grade"] for entry in side)
        moved = split == "whole_volume"  # one patient of each grade, as `split_method` says
        assert grades == pytest.approx({"HGG": 293 * share, "LGG": 76 * share}, abs=1 + moved)


def test_other_data_sets_keep_their_fixed_sides_whatever_the_seed():
    held_out = {"BraTS-SSA-00046-000", "TCGA-HT-7882", "TCGA-CS-4942", "sub-long01_ses-2"}
    others = {"BraTS-SSA-00076-000", "BraTS-SSA-00081-000", "TCGA-FG-7634", "sub-ms07"}
    for seed in range(3):
        sides = ids(split_cases([Case(name) for name in held_out | others], "whole_volume", seed))
        assert sides == {"training": others, "validation": held_out, "test": set()}


def test_a_subset_under_older_ids_keeps_each_patient_s_side():
    def older(key):
        return {MANIFEST["patients"][entry["id"]]["aliases"][-1] for entry in MANIFEST[key][:9]}

    cases = [Case(name) for name in older("training") | older("validation")]
    expected = {"training": older("training"), "validation": older("validation"), "test": set()}
    assert ids(split_cases(cases, "middle_slice", seed=5)) == expected


@given(st.lists(st.integers(1, 3), min_size=2, max_size=30), st.integers(0, 99))
def test_no_patient_is_on_two_sides(visits, seed):
    cases = [
        Case(f"BraTS-GLI-{p:05}-{v:03}") for p, count in enumerate(visits) for v in range(count)
    ]
    sides = split_cases(cases, "multiclass", seed)
    assert sum(len({case.id[:-4] for case in side}) for side in sides.values()) == len(visits)
    assert sides["training"]
    assert sides["validation"]
    assert ids(split_cases(cases[::-1], "multiclass", seed)) == ids(sides)


def test_the_seed_changes_the_split():
    cases = [Case(str(number)) for number in range(30)]
    assert ids(split_cases(cases, "middle_slice", 0)) != ids(split_cases(cases, "middle_slice", 1))


def test_a_copied_case_stays_beside_its_original(data):
    for number in range(6):
        for path in (data / f"phantom_00{number}").iterdir():
            (data / f"copy{number}").mkdir(exist_ok=True)
            shutil.copy(
                path, data / f"copy{number}" / path.name.removeprefix(f"phantom_00{number}_")
            )
    sides = ids(find_cohort(data, "middle_slice", ["flair"]).sides)
    assert not {name[-1] for name in sides["training"]} & {name[-1] for name in sides["validation"]}


def test_a_manifest_keeps_its_cases_and_split_when_moved_with_them(data, tmp_path):
    assert main(["manifest", str(data), "-o", str(data / "m.json"), "--seed", "3"]) == 0
    assert main(["manifest", str(data), "-o", str(data / "dataset.json")]) == 1
    expected = ids(split_cases(find_cases(data).cases, "middle_slice", 3))
    moved = data.rename(tmp_path / "moved")
    assert ids(find_cohort(moved / "m.json", "middle_slice", ["flair"]).sides) == expected
    assert len(load_decathlon_datalist(moved / "m.json", True, "training")) == 5


def test_patients_whose_ids_cannot_be_matched_are_not_called_new():
    model = {"trained_on": ["BraTS20_Training_301", "p1"], "chosen_on": ["BraTS-SSA-00012"]}
    expected = Overlap(
        trained_on=["TCGA-DU-7304", "P1_week-3"],
        chosen_on=["BraTS-SSA-00012-000"],
        new=["Brats18_CBICA_AAP_1", "BraTS-SSA-00013-000", "p22"],
        unknown=["BraTS2021_00002", "BRATS_001", "anna"],
    )
    cases = [Case(name) for names in vars(expected).values() for name in names]
    assert overlap(cases, model) == expected
    (note,) = overlap(cases[-3:], model).notes()
    assert "unknown" in note
    both = {"trained_on": ["BraTS20_Training_301", "BraTS2021_00003"]}
    assert overlap([Case("BraTS2021_00002")], both).unknown


def test_a_manifest_of_the_first_format_opens_and_may_be_written_again(data):
    command = ["manifest", str(data), "-o", str(path := data / "m.json")]
    assert main(command) == 0
    stored = read(path)
    del stored["passed_over"]
    path.write_text(json.dumps(stored | {"format_version": 1}))
    assert find_cases(path).items() == find_cases(data).items()
    assert main(command) == 0
