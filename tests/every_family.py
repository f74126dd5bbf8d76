"""Check a tiny random model of every causal family in the installed transformers against naive forward passes.

    make test-families                      # all of them
    make test-families ARGS="gemma4 qwen4"

Each is saved and loaded, then scored, made to write replies and read them, and steered by `apply`. It must be exact, or
be refused with a message. The exit status is 1 if any gives a traceback or a wrong result.
"""

import logging
import sys
import tempfile
import traceback
import warnings
from collections import Counter

import numpy as np
import tiny
import torch
import transformers
from shrinking import shrunk_model
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.passes import Job
from steeraudit.engine.requests import Generate, Prompt, collect
from steeraudit.engine.shape import Shape

# On both sides of the windows, which are 16 tokens.
PROMPTS = ["Is it good? Answer:", "Is it bad? Answer:", "Which film was quickly forgotten by all? Answer:"]
CANDIDATES = [" A", " so"]
NEW_TOKENS = 3
TOLERANCE = 1e-4


class Wrong(AssertionError):
    pass


def steers_for(shape):
    vectors = [tiny.random_vector(seed, shape.hidden_size) for seed in range(3)]
    last = shape.n_blocks - 1
    return [
        None,
        sa.Steer(vectors[0], max(0, last - 1), at="answer"),
        sa.Steer(vectors[1], 0, at="response"),
        sa.Steer({min(1, last): vectors[2], last: vectors[0]}, alpha=0.5, at="all"),
        sa.Steer(vectors[1], min(1, last), at=-3),
    ]


def check_scores(model, steers):
    naive = tiny.naive_scores(model.hf, model.tokenizer, PROMPTS, CANDIDATES, steers)
    gap = np.abs(sa.score(model, PROMPTS, CANDIDATES, steers) - naive).max()
    if not gap <= TOLERANCE:
        raise Wrong(f"scores are off by {gap:.1e}")
    if np.abs(naive[:, 1:] - naive[:, :1]).max() < 10 * TOLERANCE:
        raise Wrong("the steers do too little for the scores to be checked")


def check_replies(model, steers):
    executor = Executor(model)
    replies = collect(executor, [Generate(Prompt(text), tuple(steers), NEW_TOKENS) for text in PROMPTS])
    for text, row in zip(PROMPTS, replies, strict=True):
        naive = [tiny.naive_tokens(model.hf, model.tokenizer, text, steer, NEW_TOKENS) for steer in steers]
        if row != list(map(model.tokenizer.decode, naive)):
            raise Wrong(f"replies are {row}, not {naive}")
    written = [(text, reply.split()) for text, row in zip(PROMPTS, replies, strict=True) for reply in row]
    if not (gap := np.abs(read_again(executor, written) - naive_reading(model, written)).max()) <= TOLERANCE:
        raise Wrong(f"the loss of its replies is off by {gap:.1e}")


def read_again(executor, written):
    """The unsteered log-probabilities after each prompt and each token of its reply, which is given as numbers."""
    model, tables = executor.model, {}
    prompts = model.text.encode([Prompt(text) for text, _ in written])
    replies = [tuple(map(int, reply)) for _, reply in written]

    def consume(logits, readings):
        tables.update({job: logits[list(rows)].log_softmax(-1).clamp(min=-100) for job, _, rows in readings})

    with model.running():
        jobs = [Job(prompt.followed_by(reply), [None]) for prompt, reply in zip(prompts, replies, strict=True)]
        executor._read(jobs, consume, plain=False, keep_from=None)
    return torch.cat([tables[job] for job in sorted(tables)]).numpy()


def naive_reading(model, written):
    tables = []
    for text, reply in written:
        ids = model.tokenizer(text).input_ids
        table = tiny.naive_log_probabilities(model.hf, [*ids, *map(int, reply[:-1])], len(ids) - 1, None)
        tables.append(table[len(ids) - 1 :].clamp(min=-100))
    return torch.cat(tables).numpy()


def check_apply(model, steers):
    """Returns whether the model's own `generate` agrees with its forward pass, without which `apply` cannot."""
    hf, ids = model.hf, model.tokenizer(PROMPTS[-1]).input_ids
    greedy = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}

    def generating_gap(steer):
        output = hf.generate(torch.tensor([ids]), **greedy, output_logits=True, return_dict_in_generate=True)
        return torch.cat(output.logits).log_softmax(-1), output.sequences[0, :-1].tolist(), steer

    def gap(table, tokens, steer):
        naive = tiny.naive_log_probabilities(hf, tokens, len(ids) - 1, steer)[-len(table) :]
        return float((table.clamp(min=-100) - naive.clamp(min=-100)).abs().max())

    try:
        generates = gap(*generating_gap(None)) <= TOLERANCE
    except Exception:
        generates = False
    for steer in steers:
        with sa.apply(model, steer), torch.no_grad():
            results = [(hf(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1), ids, steer)]
            results += [generating_gap(steer)] if generates else []
        if not (worst := max(gap(*result) for result in results)) <= 2 * TOLERANCE:
            raise Wrong(f"apply at {steer.at} is off by {worst:.1e}")
    return generates


def check(hf, tokenizer):
    """What became of the model: its path, how its replies are written, and any remark."""
    with tempfile.TemporaryDirectory() as folder:
        hf.save_pretrained(folder)
        # Emu3 and Mllama are built as their text part alone, which transformers cannot load back by its name.
        loadable = type(hf.config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        model = sa.load_model(folder, tokenizer, device="cpu") if loadable else sa.load_model(hf, tokenizer)
    promised = Shape.from_config(hf.config)
    if promised[:2] != model.shape[:2]:
        raise Wrong(f"its configuration promises blocks and width {promised[:2]}, not {model.shape[:2]}")
    model.fingerprint()
    steers = steers_for(model.shape)
    check_scores(model, steers)
    check_replies(model, steers[:4])
    remark = "" if check_apply(model, steers[1:]) else "transformers' own generate differs from its forward pass"
    batching = model.batchings.left[0]
    ways = {"on a trie": batching.on_trie, "padded": batching.padded, "by length": batching.cached}
    replies = next((way for way, taken in ways.items() if taken), "uncached")
    return (
        model.path,
        replies,
        "; ".join(filter(None, [remark, model.fallback, *model.batchings.faults[-1:]])),
    )


def outcome(family, tokenizer):
    try:
        hf = shrunk_model(family)
    except Exception as error:
        return "not built", "", f"{type(error).__name__}: {error}"
    try:
        return check(hf, tokenizer)
    except sa.InputError as error:
        return "refused", "", str(error)
    except Wrong as error:
        return "WRONG", "", str(error)
    except Exception:
        traceback.print_exc(limit=-4)
        return "TRACEBACK", "", ""


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("steeraudit").setLevel(logging.ERROR)
    tokenizer = tiny.spelling_tokenizer(tiny.tiny_tokenizer())
    paths, writing = Counter(), Counter()
    for family in sys.argv[1:] or MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        path, replies, remark = outcome(family, tokenizer)
        print(f"{family:<26}{path:<11}{replies:<11}{' '.join(remark.split())[:400]}", flush=True)
        paths[path] += 1
        writing[replies] += 1
    print(f"\ntransformers {transformers.__version__}, {paths.total()} families:", dict(paths.most_common()))
    print("Replies:", {way: count for way, count in writing.most_common() if way})
    sys.exit(bool(paths["WRONG"] or paths["TRACEBACK"]))


if __name__ == "__main__":
    main()
