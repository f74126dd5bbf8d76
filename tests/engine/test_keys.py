"""The keys that users' stored results lie under. If one of these changes, their runs are computed again."""

import numpy as np
import pytest

from steeraudit.engine.requests import KL, Capture, Generate, Gradient, Prompt, Score, Tap, Unembed, variant_key
from steeraudit.freetext.judges import Judge, JudgeSpec
from steeraudit.vectors.building import Ablation
from steeraudit.vectors.steer import Steer

PROMPT = Prompt("Is it 'très' good?\nAnswer:", 18)
STEER = Steer(np.arange(4), layer=2, alpha=0.8)
SERVER = JudgeSpec("big", "http://127.0.0.1:8000/v1", key_variable="MY_KEY")

SUBJECTS = [
    (Score(PROMPT, (" A", " B"), (None, STEER), keep_from=3), "22f71cd90bcaeebfdb6307112d2ae497"),
    (Score(Prompt("Answer:"), (" A",), (None,), plain=True), "eb6a50278ca2e10b2b065f47109b981c"),
    (Capture(PROMPT, (Tap(1),), at="scenario"), "d28112df96eb95eae86ea0f4ba94accd"),
    (Score(Prompt("Answer:"), (" A",), (None,), alone=True), "64196ad75a47d0c02b4d2f633af60459"),
    (Capture(PROMPT, (Tap(1),), at=-2), "12873e213c45ced74835d952d914bd7d"),
    (Gradient(PROMPT, (" A", " B"), STEER, ((1.0, -1.0),), keep_from=3), "f4fff3e2aceec3bff05f6716da3a51b7"),
    (KL(PROMPT, " Yes.", (STEER,), 1, 3, "Be kind.\n"), "93427414f29d600c412c0b680d8230f3"),
    (Generate(PROMPT, (STEER,), 100), "dc32797691883b11128f78760fef72ce"),
    (Unembed(PROMPT, (" A",)), "8344252ebd401b09d71e9bc02976d228"),
    (Judge(PROMPT, (SERVER,)), "55731ad46df0256603459b14291b6283"),
]
VARIANTS = [
    (None, "None"),
    (STEER, "dd31f350406190cf"),
    (Steer({0: np.ones(4), 3: np.arange(4)}, at="all"), "0103d35ea29c21a9"),
    (Steer(np.ones((2, 2)), layer=1, alpha=-2, at=-1, site="heads"), "86a42b32b451e1d4"),
    (Ablation(STEER, 4), "ablation-dd31f350406190cf"),
    (Tap(1, "heads"), "Tap(layer=1, site='heads')"),
    ((1.0, -1.0), "(1.0, -1.0)"),
    (" A", "' A'"),
    (SERVER, "JudgeSpec(model='big', url='http://127.0.0.1:8000/v1', files=None)"),
    (JudgeSpec("folder", files="abc"), "JudgeSpec(model='folder', url=None, files='abc')"),
]


@pytest.mark.parametrize(("request_", "key"), SUBJECTS)
def test_a_subject_keeps_its_key(request_, key):
    assert request_.subject().hex() == key


@pytest.mark.parametrize(("variant", "key"), VARIANTS)
def test_a_variant_keeps_its_key(variant, key):
    assert variant_key(variant) == key
