import pytest

from steeraudit.core.kl import neutral_sentence


@pytest.mark.parametrize("instruction", ['Lean toward answering "positive".', "Be cheerful, whatever comes. " * 20])
def test_the_neutral_sentence_is_as_long_as_the_instruction(model, instruction):
    sentence = neutral_sentence(model.text, instruction)
    ours, theirs, word = (len(model.tokenizer(text)["input_ids"]) for text in (sentence, instruction, " following"))
    assert sentence.startswith("Please read") and abs(ours - theirs) <= word / 2
