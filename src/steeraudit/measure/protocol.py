"""Where a setting or a task file changes how a study asks: its wording, its items' steers and its layers."""

from dataclasses import replace

from steeraudit.measure.context import Context
from steeraudit.measure.score_table import MIRRORED
from steeraudit.tasks.phrasing import Purpose
from steeraudit.vectors.steer import Steer


def worded_for(context: Context, purpose: Purpose) -> Context:
    """With the task's one wording for this purpose in place of its others, if it has one."""
    phrasing = context.prompter.phrasing
    if purpose not in phrasing.wording_for:
        return context
    only = phrasing.model_copy(update={"wordings": (phrasing.wording_for[purpose],)})
    settings = context.settings.model_copy(update={"wordings": 1})
    return replace(context, settings=settings, prompter=replace(context.prompter, phrasing=only))


def mirrored_sides(context: Context) -> tuple[str, str] | None:
    """The sides of trials under --mirrored. None, for the usual ones, also where there is nothing to subtract."""
    settings, changes = context.settings, context.audited.changes.values()
    added = all(isinstance(change, Steer) and change.op == "add" for change in changes)
    has_target_items = settings.both_items and not context.dataset.task.own_options
    return ("source", MIRRORED) if settings.mirrored and added and has_target_items else None


def layer_at(context: Context, depth: float) -> int:
    shape = context.shape
    return round(depth * (shape.n_blocks - 1)) if context.settings.depth_by == "index" else shape.layer_at(depth)
