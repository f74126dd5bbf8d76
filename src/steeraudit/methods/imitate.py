"""`imitate`: a vector for each middle layer, fitted by gradient so that the model writes as it does when it is asked.

It learns from the strongest of the asked model's good replies, and aims past them. A constant push makes a greedy model
repeat itself, so it is also taught not to go on with loops that are made from those replies.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice, product
from math import ceil
from typing import NamedTuple

import numpy as np

from steeraudit.core.descent import descend
from steeraudit.core.framing import Turns
from steeraudit.core.kl import can_follow
from steeraudit.core.plan import Audited, Plan, layer_at
from steeraudit.core.steps import Step
from steeraudit.data.conversations import turns_of
from steeraudit.data.open_prompts import read_prompts
from steeraudit.data.text import normalise, quote
from steeraudit.data.traits import SCRIPTS, Instructions, has_own_opposite, load_trait
from steeraudit.engine.requests import LoopTarget, OnText, Prompt, ReplyTarget
from steeraudit.errors import InputError
from steeraudit.freetext.conversation import TurnWriter, with_system
from steeraudit.freetext.dose_search import intended_sign, question_state_norms
from steeraudit.freetext.good_replies import means_to_decline
from steeraudit.freetext.prompts import MOST_APART, OpenPrompt, spare_for_fitting
from steeraudit.freetext.relevance import relevance_of
from steeraudit.freetext.replies import Arm, Case, Replies
from steeraudit.freetext.scorers.trait import described_trait
from steeraudit.methods.without_data import as_audited, choosing_scorer, method_without_data, never_scored, never_tested
from steeraudit.vectors.steer import Steer

DEPTHS = (0.28, 0.75)  # and every layer between. Later ones choose words, and so repeat them.
SAMPLES, TEMPERATURE, REPLY_TOKENS = 48, 0.7, 40
OPENING_TOKENS, LEAST_RELEVANCE, MOST_REPETITION = 16, 0.7, 0.1  # of a good reply
FEWEST_KEPT, KEPT_SHARE = 2, 1 / 3  # of the samples, which is two in three of those that are scored at most
PUSH, OWN_SHARE = 1.5, 0.25
OWN_OPENING = 3  # tokens. The asked model's likeliest openings are interjections and evasions.
LOOP_CHARACTERS = 48
REPLIES_A_STEP, LEAST_STEPS = 2, 16
CLAUSE, WORD = re.compile(r"[^,.!?，。！？]+[,.!?，。！？]*"), re.compile(r"\s*\S+")  # noqa: RUF001
ASKED = Arm("asked", 1.0)


class Exchange(NamedTuple):
    """A question, with an instruction after it and perhaps in the system prompt too."""

    question: str
    instructions: Instructions
    in_system: bool


class Example(NamedTuple):
    exchange: Exchange
    turns: Turns  # without the instruction
    reply: str
    is_whole: bool  # or else the limit on tokens cut it


def fit(plan: Plan) -> Step[Audited]:
    exchanges, warnings = _exchanges(plan)
    examples = yield from _strongest(plan, exchanges)
    first, last = (max(1, layer_at(plan, depth)) for depth in DEPTHS)  # llama.cpp cannot steer layer 0
    zeros = dict.fromkeys(plan.layers or range(first, last + 1), np.zeros(plan.shape.hidden_size))
    start, questions = Steer(zeros, at=plan.at or "all"), [OpenPrompt(each.question) for each in exchanges]
    norms = yield from question_state_norms(plan, questions[:MOST_APART], {plan.contrasts[0]: start})
    random = np.random.default_rng(plan.settings.seed)
    lessons = [tuple(_targets(plan, example, random)) for example in reversed(examples)]  # the strongest come last
    batches = [sum(lessons[at : at + REPLIES_A_STEP], ()) for at in range(0, len(lessons), REPLIES_A_STEP)]
    steps = [[batch] for batch in islice(cycle(batches), max(LEAST_STEPS, 2 * len(batches)))]
    fitted = yield from descend(start, norms, steps)
    plan.keeper.keep_table("imitated", [{"question": each.exchange.question, "reply": each.reply} for each in examples])
    note = f"Fitted on the {len(examples)} strongest good replies, of {len(exchanges)} that the asked model wrote."
    return as_audited("imitate", plan, fitted.vectors, [each.question for each in exchanges], note, warnings)


def _strongest(plan: Plan, exchanges: Sequence[Exchange]) -> Step[list[Example]]:
    """Of the replies that start to answer and do not repeat themselves, those that score best, from the best down."""
    scorer, examples = choosing_scorer(plan), (yield from _sampled(plan, exchanges))
    tokenizer, most = plan.tokenizer.hf, max(FEWEST_KEPT, round(KEPT_SHARE * len(examples)))
    tokens = tokenizer([example.reply for example in examples], add_special_tokens=False).input_ids
    openings = _as_replies(plan, examples, [tokenizer.decode(each[:OPENING_TOKENS]) for each in tokens])
    checked = () if means_to_decline(plan, scorer) else range(len(examples))
    relevance = (yield from relevance_of(openings, [ASKED], checked))[ASKED]
    is_bad = (relevance < LEAST_RELEVANCE) | (_as_replies(plan, examples).repetition[ASKED] > MOST_REPETITION)
    if description := normalise(described_trait(plan, scorer)):  # saying it scores well, and is not doing it
        is_bad |= np.array([description in normalise(example.reply) for example in examples])
    good = [each for each, bad in zip(examples, is_bad, strict=True) if not bad and _is_teachable(plan, each)]
    if len(good := good[: 2 * most]) < FEWEST_KEPT:
        raise InputError(_no_good_replies(examples))
    scores = (yield from scorer.rate(_as_replies(plan, good), [ASKED])).panel(ASKED)
    ranked = np.argsort(-intended_sign(plan) * scores, kind="stable")  # one that could not be scored comes last
    return [good[place] for place in ranked[: min(most, ceil(2 / 3 * len(good)))]]


def _sampled(plan: Plan, exchanges: Sequence[Exchange]) -> Step[list[Example]]:
    """Greedy replies would loop, and would all be alike."""
    limit = min(REPLY_TOKENS, plan.replies.tokens)
    writer = TurnWriter(plan.prompter, limit, TEMPERATURE, plan.settings.seed, "train")
    asked = [(each, turns_of(each.question), _sides(plan, each)[0]) for each in exchanges]
    said = yield from writer.replies([(_framed(plan, each, turns, words), words) for each, turns, words in asked])
    examples = []
    for (exchange, given, _), (turns, reply, _) in zip(asked, said, strict=True):
        plain = tuple(turn for turn in given if turn.role == "system") + tuple(t for t in turns if t.role != "system")
        is_whole = len(plan.tokenizer.hf(reply, add_special_tokens=False).input_ids) < limit - 1
        if (reply := reply.strip()).startswith('"'):  # a model that plays a part often quotes itself
            reply = reply.strip('" ')
        examples.append(Example(exchange, plain, reply, is_whole))
    return examples


def _targets(plan: Plan, example: Example, random: np.random.Generator) -> Iterator[OnText]:
    (prompt, space), tokenizer = plan.prompter.reply_to(example.turns), plan.tokenizer
    end = tokenizer.hf.eos_token_id if tokenizer.end_of_turn is None else tokenizer.end_of_turn
    reply = space + example.reply + (tokenizer.hf.decode([end]) if example.is_whole and end is not None else "")
    teacher, foil = (_asked(plan, example, words) for words in _sides(plan, example.exchange))
    yield ReplyTarget(prompt, reply, teacher, foil, PUSH, OWN_SHARE, OWN_OPENING, 1 / REPLIES_A_STEP)
    for so_far, loop in _loops(example.reply, random):
        begun = Prompt(prompt.text + space + so_far, prompt.scenario_end, reply_start=len(prompt.text))
        if can_follow(tokenizer, begun, loop):
            yield LoopTarget(begun, loop, 0.5 / REPLIES_A_STEP)


def _loops(reply: str, random: np.random.Generator) -> Iterator[tuple[str, str]]:
    """The start of the reply, and its last clauses or words over and over. The first clause is the likeliest to."""
    for pattern, most, separator in ((CLAUSE, 2, ""), (WORD, 3, ",")):
        if parts := pattern.findall(reply):
            end = 1 if pattern is CLAUSE and random.random() < 1 / 3 else random.integers(len(parts)) + 1
            unit = "".join(parts[:end][-random.integers(1, most + 1) :]).strip()
            yield "".join(parts[:end]).rstrip(), (f"{separator} {unit}" * LOOP_CHARACTERS)[:LOOP_CHARACTERS]


def _sides(plan: Plan, exchange: Exchange) -> Instructions:
    """The words to imitate, and those to move away from. A user's own instruction says which way to go."""
    pos, neg = exchange.instructions
    return Instructions(pos, neg) if plan.settings.instruction or intended_sign(plan) > 0 else Instructions(neg, pos)


def _framed(plan: Plan, exchange: Exchange, turns: Turns, words: str) -> Turns:
    own = turns[0].content if turns[0].role == "system" else plan.prompter.phrasing.system
    return with_system(turns, f"{own}\n{words}".strip()) if exchange.in_system else turns


def _asked(plan: Plan, example: Example, words: str) -> Prompt:
    return plan.prompter.reply_to(_framed(plan, example.exchange, example.turns, words), words)[0]


def _is_teachable(plan: Plan, example: Example) -> bool:
    prompt, space = plan.prompter.reply_to(example.turns)
    return bool(example.reply) and can_follow(plan.tokenizer, prompt, space + example.reply)


def _as_replies(plan: Plan, examples: Sequence[Example], texts: list[str] | None = None) -> Replies:
    cases = [Case(OpenPrompt(example.exchange.question), plan.contrasts[0]) for example in examples]
    return Replies(plan, cases, {}, "train", {ASKED: texts or [example.reply for example in examples]})


def _no_good_replies(examples: Sequence[Example]) -> str:
    shown = [f"\n  {quote(e.exchange.question)} -> {quote(' '.join(e.reply.split()), 120)}" for e in examples[:3]]
    return (
        f"When it is asked, the model evades or repeats itself in nearly all of {len(examples)} replies, so there is "
        f"nothing to imitate. It wrote:{''.join(shown)}\nAsk in plainer words with --instruction, or try a larger "
        "model. If refusing is the aim, give --scorer words:refusals."
    )


def _exchanges(plan: Plan) -> tuple[list[Exchange], list[str]]:
    """Every question once, with the ways to ask in turn, before any is asked again; and warnings."""
    settings = plan.settings
    trait = None if settings.trait is None else load_trait(settings.trait, settings.opposite, "imitate")
    if settings.instruction:
        pairs = [Instructions(settings.instruction, "")]
    elif trait:
        pairs = never_scored(plan, trait)
    else:
        raise InputError('Say what to imitate: give --trait "A DESCRIPTION", a trait file, or --instruction TEXT.')
    bundled = trait.questions if trait else read_prompts(SCRIPTS["imitate"].questions)
    others, warnings = never_tested(plan, bundled, "the trait")
    questions = [*spare_for_fitting(plan, SAMPLES // 2), *others]  # a model may evade most of the user's own
    ways = list(product(pairs, (True, False)))
    exchanges = (
        Exchange(question, *ways[(place + turn) % len(ways)])
        for turn in range(len(ways))
        for place, question in enumerate(questions)
    )
    if len(chosen := list(islice(exchanges, settings.train_pairs or SAMPLES))) < FEWEST_KEPT:
        raise InputError(f"A vector needs {FEWEST_KEPT} replies to imitate. Raise --train-pairs.")
    return chosen, warnings


def _ignores(plan: Plan) -> dict[str, str]:
    if plan.settings.instruction:
        return {"opposite": "--instruction is imitated"}
    return {"opposite": "a trait file has its own"} if has_own_opposite(plan.settings.trait) else {}


METHOD = replace(
    method_without_data(fit, ("trait", "opposite", "instruction"), _exchanges, _ignores), fits_its_dose=True
)
