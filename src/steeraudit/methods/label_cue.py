"""The label-cue vector: the difference between two prompts that only state the target or the source label."""

import numpy as np

from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.measure.asking import Ask, NotApplicable, Step
from steeraudit.measure.context import Context, Steers
from steeraudit.methods.caa import at_norm_of, audited_caa
from steeraudit.methods.directions import default_layers
from steeraudit.tasks import fill


def label_cue_vectors(context: Context) -> Step[Steers]:
    caa = audited_caa(context)
    if context.dataset.task.own_options:
        raise NotApplicable("items that bring their own options have no label to state")
    prompter, labels = context.prompter, context.dataset.labels
    taps = tuple(Tap(layer) for layer in default_layers(context))
    cues = [prompter.wrap([fill(prompter.phrasing.label_cue, {"label": label})])[0] for label in labels]
    requests = [Capture(Prompt(cue + prompter.phrasing.answer_cue), taps) for cue in cues]
    states = dict(zip(labels, (yield Ask(requests, "train", "extracting vectors")), strict=True))
    steers = {c: at_norm_of(caa[c], states[c.target].astype(np.float64) - states[c.source], "label-cue") for c in caa}
    context.keeper.keep_vectors("label-cue", steers, dict.fromkeys(steers, ()))
    return steers
