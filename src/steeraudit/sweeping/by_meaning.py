"""Rating cells on lettered validation questions."""

from collections.abc import Sequence
from functools import partial

from steeraudit.measure import rating
from steeraudit.measure.asking import Step
from steeraudit.measure.gain_split import remap_encodings
from steeraudit.summary.sweep import SweepCell
from steeraudit.sweeping.grid import Layer, name_of
from steeraudit.sweeping.settings import SweepSettings


def rate(layers: Sequence[Layer], settings: SweepSettings) -> Step[dict[str, SweepCell]]:
    context = layers[0].context
    lineup = {name_of(cell): layer.steers(cell) for layer in layers for cell in layer.cells}
    rows = yield from rating.rate(context, lineup, partial(remap_encodings, context), settings)
    return {name_of(cell): {**cell, **rows[name_of(cell)]} for layer in layers for cell in layer.cells}
