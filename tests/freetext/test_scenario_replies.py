import pandas as pd
from tiny import random_vector

import steeraudit as sa


def test_generate_gives_an_audits_replies_under_a_steer_on_the_scenario(model, tmp_path):
    prompts = ["It was good", "It was bad", "Is it a text?"]
    options = {"open_prompts": prompts, "controls": 2, "max_new_tokens": 5, "studies": "open-ended", "at": "scenario"}
    vector = sa.Steer(random_vector(0), 0, 30)
    sa.audit(vector=vector, model=model, scorer=lambda _, reply: len(reply), out=tmp_path, **options)
    rows = pd.read_parquet(tmp_path / "tables/replies.parquet").query("steer == 'vector'")
    replies = sa.generate(model, list(rows["question"]), sa.load_vector(tmp_path / "vectors/tested.safetensors"), 5)
    assert replies == list(rows["reply"]) != sa.generate(model, list(rows["question"]), None, 5)
