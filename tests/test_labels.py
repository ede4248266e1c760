import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from glioseg import InputError
from glioseg.transforms import LabelsToRegionsd
from glioseg.transforms.core.labels import SCHEMES, LabelScheme, parse_scheme, scheme_from_legend

VALUES = st.lists(st.integers(1, 255), min_size=3, max_size=3, unique=True)


@given(arrays(np.uint8, (3, 4, 5), elements=st.integers(0, 3)), VALUES, st.floats(-0.001, 0.001))
def test_labels_round_trip_even_as_inexact_floats(depths, values, error):
    scheme = LabelScheme(*values)
    assert parse_scheme(str(scheme)) == scheme
    assert np.array_equal(scheme.to_depths(scheme.to_labels(depths) + np.float32(error)), depths)


@pytest.mark.parametrize(
    ("scheme", "labels", "expected"),
    [
        ("brats2020", [0, 1, 2, 4], [[0, 1, 0, 1], [0, 1, 1, 1], [0, 0, 0, 1]]),
        ("brats2023", [0, 1, 2, 3], [[0, 1, 0, 1], [0, 1, 1, 1], [0, 0, 0, 1]]),
        ("brats2024", [4, 1, 2, 3], [[0, 1, 0, 1], [0, 1, 1, 1], [0, 0, 0, 1]]),
        ("brats2015", [3, 1, 2, 4], [[1, 1, 0, 1], [1, 1, 1, 1], [0, 0, 0, 1]]),
        ("brats-ped", [4, 1, 2, 3], [[0, 1, 1, 1], [1, 1, 1, 1], [0, 1, 0, 0]]),
        ("oedema=1,enhancing=2", [0, 1, 2, 2], [[0, 0, 1, 1], [0, 1, 1, 1], [0, 0, 1, 1]]),
        ("necrosis=1+3,oedema=2", [0, 1, 2, 3], [[0, 1, 0, 1], [0, 1, 1, 1], [0, 0, 0, 0]]),
        ("decathlon", [0, 1, 2, 3], [[0, 0, 1, 1], [0, 1, 1, 1], [0, 0, 0, 1]]),
    ],
)
def test_regions_are_core_whole_enhancing(scheme, labels, expected):
    result = LabelsToRegionsd("label", label_scheme=scheme)({"label": np.array([[labels]])})
    assert result["label"][:, 0].tolist() == expected


@pytest.mark.parametrize("value", [3, 1.5, -1, 260])
def test_a_value_outside_the_scheme_is_an_error(value):
    with pytest.raises(InputError, match=f"value {value}.*--labels"):
        SCHEMES["brats2020"].to_depths(np.array([[[0, 1, value]]]))


@pytest.mark.parametrize(
    ("legend", "name"),
    [
        (
            {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"},
            "decathlon",
        ),
        (
            {
                "background": 0,
                "whole tumor": [1, 2, 3],
                "tumor core": [2, 3],
                "enhancing tumor": [3],
            },
            "decathlon",
        ),
        ({"background": 0, "NETC": 1, "SNFH": 2, "ET": 3, "RC": 4}, "brats2024"),
        ({"background": 0, "whole tumour": 1}, "binary"),
    ],
)
def test_a_dataset_json_declares_the_scheme(legend, name):
    assert scheme_from_legend(legend) == SCHEMES[name]


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("decatlon", "Did you mean decathlon"),
        ("oedema=1,enhancing=1", "no scheme"),
        ("tumour=1,oedema=2", "no scheme"),
        ("core=1,oedema=2", "unclear"),
        ("liver=1", "unclear"),
    ],
)
def test_an_unclear_scheme_is_refused(text, finding):
    with pytest.raises(InputError, match=finding):
        parse_scheme(text)


@pytest.mark.parametrize(
    "text",
    [
        "necrosis=1+3,oedema=2",
        "necrosis=1,3,oedema=2",
        "necrosis = [1, 3]; edema = 2",
        "necrosis=3,Oedema=2,necrosis=1",
        "1=necrosis,2=oedema,3=necrosis",
    ],
)
def test_a_tissue_may_have_several_values_however_they_are_typed(text):
    scheme = parse_scheme(text)
    assert scheme == LabelScheme(necrosis=(1, 3), oedema=2) == parse_scheme(str(scheme))


def test_a_tissue_that_a_scheme_lacks_is_written_as_the_one_around_it():
    assert parse_scheme("oedema=1,enhancing=2").to_labels(np.arange(4)).tolist() == [0, 1, 1, 2]
    assert SCHEMES["brats-ped"].to_labels(np.arange(4)).tolist() == [0, 4, 2, 1]
