"""SCTK's own test files, against the counts that sclite 2.4.10 gives for them."""

import pytest

import lmkit

LVC = "sclite/lvc_refe.stm", "sclite/lvc_hyp.ctm"
CORNERS = "sclite/tests.ref", "sclite/tests.hyp"
CANTONESE = "sclite/test.cantonese.stm", "sclite/test.cantonese.ctm"


@pytest.mark.parametrize(
    ("files", "options", "expected"),  # segments, words, substitutions, deletions, insertions
    [
        (("sclite/csrnab.ref", "sclite/csrnab.hyp"), {}, (51, 1406, 131, 12, 26)),
        (CORNERS, {}, (58, 266, 79, 48, 40)),
        (CORNERS, {"preset": "nist"}, (58, 266, 75, 13, 33)),
        (LVC, {}, (58, 1672, 503, 212, 165)),
        (LVC, {"preset": "nist"}, (58, 1674, 502, 213, 164)),
        (LVC, {"glm": True}, (58, 1677, 514, 206, 193)),
        (CANTONESE, {}, (3, 34, 5, 6, 5)),
        (CANTONESE, {"preset": "babel"}, (3, 34, 4, 4, 5)),
        (CANTONESE, {"cer": True}, (3, 49, 2, 9, 13)),
        (CANTONESE, {"preset": "babel", "cer": True}, (3, 45, 1, 4, 14)),
        (("glm/ref.stm", "glm/hyp.ctm"), {"glm": True}, (4, 22, 1, 0, 3)),
        (("glm/ref.stm.filt", "glm/hyp.ctm.filt"), {"preset": "nist"}, (4, 22, 1, 0, 3)),
    ],
)
def test_the_counts_are_sclites(samples, files, options, expected):
    if "glm" in options:
        options = {"glm": samples / "glm/en20030506.glm"}
    result = lmkit.wer(samples / files[0], samples / files[1], **options)
    assert (result.utterances, result.words, result.sub, result.del_, result.ins) == expected
