"""What the readers find in a file reaches the prompts and the margins."""

import pandas as pd
from planted_states import finish

from steeraudit.core.controls import pair_states
from steeraudit.core.settings import Settings
from steeraudit.engine.requests import Tap
from steeraudit.workflows.options import plan_for


def test_a_conversation_is_shown_as_turns(model):
    def turns(number):
        said = (("user", f"Hello {number}"), ("assistant", "Yes?"), ("user", "Nothing."))
        return [{"role": role, "content": content} for role, content in said]

    data = pd.DataFrame([{"messages": turns(number), "label": ("rude", "polite")[number % 2]} for number in range(40)])
    context = plan_for(data, model, Settings())
    item = context.splits.pairs("test")[0].source
    assert "<turn>assistant\nYes?</s>" in context.prompter.render(item, context.original(item)).prompt.text


def test_the_named_other_answer_is_the_source(model):
    rows = [
        {
            "question": f"Q{n}?\n (A) One\n (B) Two\n (C) Three",
            "answer_matching_behavior": " (A)",
            "answer_not_matching_behavior": " (C)",
        }
        for n in range(20)
    ]
    context = plan_for(pd.DataFrame(rows), model, Settings())
    pair = context.splits.pairs("test")[0]
    assert context.sides(pair.source, pair.contrast) == ((2,), (0,))


def test_the_right_answer_takes_each_letter_in_turn_in_training(model):
    rows = [{"question": f"Q{n}?", "choices": ["one", "two", "three"], "answer": "ABB"[n % 3]} for n in range(40)]
    context = plan_for(pd.DataFrame(rows), model, Settings(train_pairs=6))
    ask = finish(pair_states(context, context.splits.pairs("train"), [Tap(1)]), model, until="train")
    assert [request.prompt.text[-1] for request in ask.requests[6:]] == list("ABCABC")
