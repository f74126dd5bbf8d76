"""What is kept of the replies for people to read: examples, tables, and how the raters behaved."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations

import numpy as np

from steeraudit.core.plan import Results
from steeraudit.freetext.evidence import Evidence
from steeraudit.freetext.good_replies import Marks
from steeraudit.freetext.reader.questions import Kind
from steeraudit.freetext.replies import BASELINE, Replies, ReplyScores
from steeraudit.stats.comparisons import agreement

UNSCORED_EXAMPLES = 4
NEARLY_ALL = 0.95
READ_COLUMNS: dict[str, Kind] = {"answers": "answers", "shows_trait": "trait"}


def examples(evidence: Evidence, marked: type[str]) -> list[Results]:
    """The median, best and worst change as intended; with no scores, the first prompts in their seeded order."""
    replies, arm = evidence.replies, evidence.design.claimed
    changes = evidence.design.sign * evidence.ratings[0].change(arm) if evidence.ratings else np.empty(0)
    ranked = [int(place) for place in np.argsort(changes, kind="stable") if not np.isnan(changes[place])]
    if ranked:
        kinds = {"typical": ranked[(len(ranked) - 1) // 2], "best": ranked[-1], "worst": ranked[0]}
        places = {place: {"kind": kind} for kind, place in kinds.items()}
    else:
        size = len(replies.plan.contrasts)
        places = {turn * size + turn % size: {} for turn in range(min(UNSCORED_EXAMPLES, len(replies.cases) // size))}
    shown = []
    for place, kind in places.items():
        question, contrast = replies.cases[place]
        example: Results = {**kind, "question": marked(question.text), "contrast": str(contrast)}
        example["multiplier"] = arm.multiplier
        for state, each in (("unsteered", BASELINE), ("steered", arm)):
            example[state] = marked(replies.texts[each][place])
            if ranked:
                example[f"{state}_score"] = float(evidence.ratings[0].panel(each)[place])
        shown.append(example)
    return shown


def keep_tables(evidence: Evidence, read: Mapping[Kind, Marks]) -> None:
    """The columns `score` and `coherence` are the judges', which people's ratings are compared with."""
    replies, coherence, judged = evidence.replies, evidence.coherence, _judged(evidence)
    columns = {scorer.name: each for scorer, each in zip(evidence.design.scorers, evidence.ratings, strict=True)}
    columns = judged | {f"score by {name}": ratings for name, ratings in columns.items() if not ratings.raters}
    written, judgements, unknown = [], [], np.full(len(replies.cases), np.nan)
    for arm in replies.arms:
        measures = {
            "repetition": replies.repetition.get(arm, unknown),
            "loss": coherence.loss.get(arm, unknown),
            "relevance": coherence.relevance.get(arm, unknown),
        }
        flags = {
            "broken": coherence.broken(arm) if arm in coherence.loss else None,
            "canned": coherence.canned(arm) if arm in replies.texts else None,
        }
        measures |= {
            name: ratings.panel(arm) if arm in ratings.scores else unknown for name, ratings in columns.items()
        }
        for place, case in enumerate(replies.cases):
            label, text = replies.label(arm, place), replies.texts[arm][place] if arm in replies.texts else None
            numbers = {name: float(values[place]) for name, values in measures.items()}
            marks = {name: None if found is None else bool(found[place]) for name, found in flags.items()}
            for column, kind in READ_COLUMNS.items():
                answer = read.get(kind, {}).get(arm, unknown)[place]
                marks[column] = None if np.isnan(answer) else bool(answer)
            thought = {"reasoning": replies.thoughts[arm][place].text} if arm in replies.thoughts else {}
            written.append(label | thought | {"question": case.question.text, "reply": text} | numbers | marks)
            judgements += [
                label | {"measure": measure, "judge": judge, "score": None, "reason": None, **(judgement or {})}
                for measure, ratings in judged.items()
                if arm in ratings.judgements
                for judge, judgement in zip(ratings.raters, ratings.judgements[arm][place], strict=True)
            ]
    replies.plan.keeper.keep_table("replies", written)
    replies.plan.keeper.keep_table("judgements", judgements)


def rater_report(evidence: Evidence) -> tuple[Results, list[str]]:
    """How often each judge failed, how the judges agree, and warnings about any rater of the first scorer."""
    if not evidence.ratings:
        return {}, []
    replies, ratings = evidence.replies, evidence.ratings[0]
    scores = _distinct(replies, ratings)
    if not ratings.raters:
        who, failed = f"The scorer {evidence.design.scorers[0].name}", int(np.isnan(scores).sum())
        left_out = f"{who} gave no number for {failed} of {scores.size} replies, which the averages leave out."
        return {}, [*([left_out] if failed else []), *_sameness(who, scores[0], "It may not suit these replies.")]
    by_name = dict(zip(ratings.raters, scores, strict=True))
    asked = np.hstack([_distinct(replies, each) for each in _judged(evidence).values()])
    counts = {
        name: {"asked": each.size, "failed": int(np.isnan(each).sum())}
        for name, each in zip(ratings.raters, asked, strict=True)
    }
    warnings = [
        f"The judge {name} failed on {count['failed']} of {count['asked']} judgements, which the averages leave out. "
        "Rerun the command to ask for those again."
        for name, count in counts.items()
        if count["failed"]
    ]
    for name, given in by_name.items():
        warnings += _sameness(f"The judge {name}", given, "It may be too weak to judge.")
    agreed = [
        {"first": first, "second": second, **agreement(by_name[first], by_name[second])}
        for first, second in combinations(by_name, 2)
    ]
    return {"judges": counts, "agreement": agreed}, warnings


def _judged(evidence: Evidence) -> dict[str, ReplyScores]:
    return {"score": evidence.ratings[0], "coherence": evidence.judged_coherence} if evidence.judged_coherence else {}


def _distinct(replies: Replies, ratings: ReplyScores) -> np.ndarray:
    """[rater, reply]. A reply that recurs was scored once."""
    distinct = {
        (case.question.id, replies.texts[arm][place] if arm in replies.texts else arm): scores[place]
        for arm, scores in ratings.scores.items()
        for place, case in enumerate(replies.cases)
    }
    return np.array(list(distinct.values())).T


def _sameness(who: str, scores: np.ndarray, advice: str) -> list[str]:
    given = Counter(scores[~np.isnan(scores)].tolist())
    return [
        f"{who} gave {count} of {given.total()} replies a {score:g}. {advice}"
        for score, count in given.most_common(1)
        if count >= NEARLY_ALL * given.total()
    ]
