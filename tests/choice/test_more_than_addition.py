"""Operators, adapters and interventions with controls, each beside a plain way to get the same number."""

import copy
from contextlib import contextmanager

import numpy as np
import peft
import pytest
import torch
from planted import sentences
from summary_types import validate
from tiny import naive_scores, random_vector

import steeraudit as sa
from steeraudit.engine.adapter import Adapter, read_lora
from steeraudit.vectors.formats import load_vector

DATA = sentences(24, ("negative", "positive"))
SMALL = {"text": "text", "label": "label", "contrast": "negative:positive", "test_pairs": 2, "validation_pairs": 2}
SMALL |= {"wordings": 1, "controls": 2, "chat": False, "space": True}


@pytest.fixture(scope="module")
def lora(model, tmp_path_factory):
    """Its folder, and the model with it merged in by PEFT."""
    torch.manual_seed(0)
    config = peft.LoraConfig(r=2, lora_alpha=3, target_modules=["v_proj", "down_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(copy.deepcopy(model.hf), config)
    adapted.save_pretrained(folder := tmp_path_factory.mktemp("lora"))
    return folder, adapted.merge_and_unload()


def test_an_adapter_scores_as_the_merged_model_and_has_controls_a_dose_and_side_effects(model, lora, tmp_path):
    (tmp_path / "neutral.txt").write_text(
        "".join(f"Passage {n} is about nothing much at all, you see.\n" for n in range(4))
    )
    options = SMALL | {
        "adapter": lora[0],
        "studies": "dose,side-effects",
        "doses": "1,2",
        "neutral_text": tmp_path / "neutral.txt",
    }
    result = sa.audit(DATA, model=model, out=tmp_path / "run", **options)
    validate(summary := result.local)
    shown = summary["studies"]["remap"]["example"]["encodings"][0]
    expected = naive_scores(lora[1], model.tokenizer, [shown["prompt"]], [" A", " B"], [None])[0, 0]
    assert np.log([option["steered"] for option in shown["options"]]) == pytest.approx(expected, abs=1e-4)
    assert len(summary["studies"]["remap"]["gain"]["controls"]["values"]) == 2
    doses, kl = summary["studies"]["dose"]["doses"], summary["studies"]["side-effects"]["kl"]
    assert 0 < kl["value"] == pytest.approx(doses["1"]["kl"]["value"]) and kl["value"] < doses["2"]["kl"]["value"]
    assert sa.audit(DATA, model=model, out=tmp_path / "run", **options).summary["work"]["computed"] == 0
    assert not any(module._forward_hooks for module in model.hf.model.layers[0].mlp.modules())


def test_an_adapters_control_writes_as_much_in_another_direction(model, lora):
    layer, inputs = (
        model.hf.model.layers[0].mlp.down_proj,
        torch.randn(5, 48, generator=torch.Generator().manual_seed(0)),
    )
    written = []
    for seed in (None, 13):
        with Adapter(read_lora(lora[0]), seed=seed).factory(model.hf):
            changed = layer(inputs)
        written.append((changed - layer(inputs)).detach())
    assert written[0].norm(dim=1).tolist() == pytest.approx(written[1].norm(dim=1).tolist(), rel=1e-4)
    assert torch.cosine_similarity(*written).abs().max() < 0.7


def test_what_is_not_a_plain_lora_is_refused(model, tmp_path):
    peft.get_peft_model(copy.deepcopy(model.hf), peft.LoraConfig(use_dora=True)).save_pretrained(tmp_path / "dora")
    for folder, message in (("dora", "more than a plain LoRA"), ("none", "Cannot read the adapter")):
        with pytest.raises(sa.InputError, match=message):
            sa.audit(DATA, model=model, adapter=tmp_path / folder, **SMALL)


def test_an_intervention_is_set_beside_the_controls_that_come_with_it(model, tmp_path):
    def adding(seed):
        @contextmanager
        def applied(hf):
            with hf.model.layers[2].register_forward_hook(lambda *call: call[2] + torch.tensor(random_vector(seed))):
                yield

        return applied

    options = {"interventions": {"mine": adding(0)}, "intervention_controls": [adding(1), adding(2)]}
    summary = sa.audit(DATA, model=model, out=tmp_path / "mine", **options, **SMALL | {"controls": None}).summary
    alone = sa.audit(
        DATA, model=model, out=tmp_path / "one", vector=sa.Steer(random_vector(1), 2, at="all"), **SMALL
    ).summary
    [first, _] = summary["studies"]["remap"]["gain"]["controls"]["values"]
    assert first == pytest.approx(alone["studies"]["remap"]["gain"]["unadjusted"]["value"], abs=1e-4)
    assert "No random control" not in str(summary["warnings"]) + str(summary["claim_reasons"])


@pytest.mark.parametrize(("op", "alpha", "dose"), [("ablate", None, 1), ("clamp", 0, 0)])
def test_a_built_vector_is_applied_and_saved_under_its_operator(model, tmp_path, op, alpha, dose):
    summary = sa.audit(DATA, model=model, out=tmp_path, op=op, alpha=alpha, train_pairs=2, **SMALL).local
    steer = load_vector(next(tmp_path.glob("vectors/*")))
    assert (steer.op, steer.alpha) == (op, dose)
    shown = summary["studies"]["remap"]["example"]["encodings"][0]
    expected = naive_scores(model.hf, model.tokenizer, [shown["prompt"]], [" A", " B"], [steer])[0, 0]
    assert np.log([option["steered"] for option in shown["options"]]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("op", ["ablate", "clamp"])
def test_a_random_direction_does_not_move_the_score_under_any_operator(model, tmp_path, op):
    options = SMALL | {"controls": 20, "test_pairs": 6, "op": op, "alpha": 5 if op == "clamp" else 1}
    summary = sa.audit(DATA, model=model, out=tmp_path, vector=sa.Steer(random_vector(0), 2), **options).summary
    assert summary["claims"]["moves_score"] == "not_supported"
    assert summary["studies"]["remap"]["gain"]["controls"]["sd"] > 0
