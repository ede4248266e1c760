import pytest

from glioseg import InputError
from glioseg.transforms.core.sequences import contrast_in, other_kind, sequence_in

NAMES = {
    "flair": "T2_FLAIR|t2f|t2_tirm_tra_dark-fluid|t2_tirm_tra|t2_tirm_tra_dark-fl|Ax T2 FLAIR"
    "|t2_spc_da-fl_sag_p2_iso|FL_to_SRI_brain|AxT2FLAIR|3D_FLAIR +C|flair_to_t1"
    "|Brats18_CBICA_ASL_1_flair|sub-01_FLAIR|sub_01_flair|sub_a_flair|p 1_visit1_FLAIR|PD-01_flair",
    "t1": "T1w|t1n|T1 pre contrast|t1_non_contrast|c_t1|AX T1 W/O CONTRAST|t1_se_tra ohne KM"
    "|T1 AX C-|AX T1 PREGAD|Ax T1 FLAIR|t1_tirm|t1_fl2d_tra|T1 sans gado|T1 nativ|Ax BRAVO"
    "|sT1W_3D_TFE|ce-none_T1w|p1_post_t1|T1_post_op|3DT1|t1mprage|PD01_t1",
    "t1ce": "T1_post|t1-gd|T1+C|ce-gad_T1w|AX T1 POST GAD|Ax FSPGR BRAVO +C|Gd t1_mprage"
    "|POST AX T1|Ax T1 FLAIR +C|T1wCE|T1 C+|t1 mit KM|CT1|T1GD|T1-C|Ax_BRAVO+C|t1c_native",
    "t2": "Ax T2 PROPELLER|t2_tse_tra|eT2W_TSE|T2_reg_to_T1|FL_001_t2|pd+t2_tse_tra",
    None: "t10|patient1|series5|falir",
}
OTHER_KINDS = (
    "t2star|dwi|t2_fl2d_tra_hemo|Ax T2 GRE|t2_swi3d_tra_p2|AX T2*|T2W_FFE|TOF_3D_multi-slab"
    "|gre_field_mapping|T1map|p1_DTI_eddy_FA|T1 DCE perfusion|t1_mprage_SUB|SUB_T1_post"
    "|AAHead_Scout|t2_stir_cor|Ax T2 FIESTA"
)


@pytest.mark.parametrize("sequence", NAMES)
def test_names_of_sequences(sequence):
    names = NAMES[sequence].split("|")
    found = {name: (sequence_in(name), other_kind(name)) for name in names}
    assert found == dict.fromkeys(names, (sequence, None))


def test_other_kinds_of_scan_are_not_forced_into_the_four():
    assert [
        name for name in OTHER_KINDS.split("|") if sequence_in(name) or not other_kind(name)
    ] == []


def test_a_name_may_affirm_or_deny_contrast():
    names = ("T1 +C", "T1 AX C-", "T1 pre", "t1_mprage")
    assert [contrast_in(name) for name in names] == [True, False, False, None]


def test_two_sequences_in_one_name_are_refused():
    with pytest.raises(InputError, match="could be flair or t1"):
        sequence_in("p1_T1_FLAIR")
