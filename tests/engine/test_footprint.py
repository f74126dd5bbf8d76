import gc
import shutil
import weakref

import pytest
import transformers
from planted import sentences
from tiny import tiny_model

import steeraudit as sa
from steeraudit.engine import loading
from steeraudit.engine.footprint import Footprint
from steeraudit.engine.requests import Capture, Prompt, Score, Tap
from steeraudit.workflows.dry_run import CountingModel


@pytest.mark.parametrize("family", ["llama", "gpt2", "qwen3-moe"])
def test_the_weights_are_counted_without_loading_them(family):
    hf = tiny_model(family)
    loaded = sum(weight.nbytes for weight in hf.parameters())
    assert Footprint.of(hf.config, "cpu", "float32").weight_bytes == loaded
    assert Footprint.of(hf.config, "cpu", "bfloat16").weight_bytes == loaded / 2


def test_a_token_meets_only_the_experts_that_it_is_sent_to():
    """Two of four experts, each three matrices of 32 × 16."""
    few, every = (tiny_model("qwen3-moe", num_experts_per_tok=count).config for count in (2, 4))
    weights = [Footprint.of(config, "cpu", "float32").block_weights for config in (few, every)]
    assert weights[1] - weights[0] == 2 * 3 * 32 * 16


def test_blocks_are_counted_by_hand(model):
    """Five tokens through four blocks, then one through the two after block 1; and five through the first two."""
    counter = CountingModel(model.text, model.shape, {})
    counter.run([Score(Prompt("1231"), ("1", "2"), (sa.Steer([1.0] * 32, layer=1),))], lambda _: None)
    assert (counter.block_tokens, counter.logit_rows) == (5 * 4 + 2, 1)
    counter.run([Capture(Prompt("1231"), (Tap(1),))], lambda _: None)
    assert counter.block_tokens == 22 + 5 * 2


def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_looked_for(model_folder, tmp_path):
    shutil.copytree(model_folder, huge := tmp_path / "huge", ignore=shutil.ignore_patterns("*.safetensors"))
    transformers.AutoConfig.from_pretrained(huge, intermediate_size=2**36).save_pretrained(huge)
    options = {"task": "sentiment", "contrast": "negative:positive", "model": huge}
    with pytest.raises(sa.InputError, match=r"^The model does not fit.*need 105,553.* GB"):
        sa.audit(sentences(), out=tmp_path / "run", **options)
    dry = sa.audit(sentences(), dry_run=True, **options).summary
    assert "does not fit" in dry["warnings"][-1] and dry["weight_bytes"] > 1e14
    assert dry["arithmetic_seconds"]["least"] < dry["arithmetic_seconds"]["most"]


def test_a_finished_audit_leaves_its_memory_to_the_next_model(model_folder, tmp_path, monkeypatch):
    loaded, load = [], loading._load_weights

    def watched(*arguments, **options):
        assert not any(earlier() for earlier in loaded)
        loaded.append(weakref.ref(hf := load(*arguments, **options)))
        return hf

    monkeypatch.setattr(loading, "_load_weights", watched)
    size = {"task": "sentiment", "contrast": "negative:positive", "train_pairs": 3, "test_pairs": 2, "controls": 2}
    gc.disable()  # in a real run, the collector seldom gets to objects this old
    try:
        kept = [sa.audit(sentences(30), model=model_folder, out=tmp_path / name, **size) for name in "ab"]
    finally:
        gc.enable()
    assert len(loaded) == len(kept)
