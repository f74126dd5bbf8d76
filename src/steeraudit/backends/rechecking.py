"""Computing a few stored results again, before a resumed run reuses the rest.

A hash of the weights misses a patched `forward`, and a server's name and address do not say who answers there.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.backends.limits import NO_LIMITS, Limits
from steeraudit.backends.rounds import Worker
from steeraudit.engine.requests import Capture, Request, Score, variant_key
from steeraudit.errors import InputError
from steeraudit.freetext.judges import Judge
from steeraudit.runs.store import Store

log = logging.getLogger("steeraudit")
LOOKED_UP = 256  # requests of each kind in a round, among which stored ones are sought
MODEL_ROWS, JUDGEMENTS = 2, 6
# Batches of other sizes round differently. This is a share of a row's norm; float32's is in `Limits`.
LOW_PRECISION_TOLERANCE = 0.15
FAR_APART = 3  # points. A judge that samples is sometimes a point or two from its earlier self.
SIGNATURE = "signature"  # the subject and the variant that it is stored under
CONFIRMED = "steering confirmed"  # beside it, in a store whose steered rows were each held until the server passed
Stored = tuple[Request, Any]  # a request with one variant, and the row that an earlier run stored for it


class Recheck:
    """Checks each judge, and each kind of request to the model, the first time that a round could reuse its rows."""

    def __init__(
        self, store: Store, worker: Worker, low_precision: bool, folder: Path, limits: Limits = NO_LIMITS
    ) -> None:
        self._store, self._worker, self._folder, self._limits = store, worker, folder, limits
        self._tolerance = LOW_PRECISION_TOLERANCE if low_precision else limits.rounding
        self._checked: set[str] = set()
        if limits.signature:  # now, since a comparison's audits read this store without a round of its own
            self._check_signature()
            self._drop_unconfirmed()

    def __call__(self, requests: Sequence[Request]) -> None:
        if not self._store.has_earlier_rows:
            return
        by_kind: dict[str, list[Request]] = defaultdict(list)
        for request in requests:
            for kind, variant in _kinds(request).items():
                if variant_key(variant) and kind not in self._checked and len(by_kind[kind]) < LOOKED_UP:
                    by_kind[kind].append(request.with_variants([variant]))
        for kind, alike in by_kind.items():
            if stored := self._stored(alike):
                self._checked.add(kind)
                (self._check_judge if isinstance(alike[0], Judge) else self._check_model)(stored)

    def _stored(self, requests: Sequence[Request]) -> list[Stored]:
        distinct = {request.subject(): request for request in requests}
        rows = (self._store.get_earlier(key).get(str(variant_key(each.variants[0]))) for key, each in distinct.items())
        return [(request, row) for request, row in zip(distinct.values(), rows, strict=True) if row is not None]

    def _again(self, stored: Sequence[Stored]) -> list[tuple[Any, Any]]:
        """Each stored row, beside what is computed now."""
        fresh: dict[int, Any] = {}
        self._worker.run([request for request, _ in stored], fresh.update)
        return [(row, fresh[place][0]) for place, (_, row) in enumerate(stored)]

    def _check_model(self, stored: Sequence[Stored]) -> None:
        for before, now in self._again(stored[:: -(-len(stored) // MODEL_ROWS)]):
            if np.linalg.norm(before - now) > self._tolerance * (1 + np.linalg.norm(before)):
                raise self._another_model()

    def _check_signature(self) -> None:
        now = np.array(self._limits.signature, np.float32)
        if (before := self._store.get(SIGNATURE.encode()).get(SIGNATURE)) is None:
            self._store.put(SIGNATURE.encode(), {SIGNATURE: now})
        elif before.shape != now.shape or np.abs(before - now).mean() > self._limits.signature_rounding:
            raise self._another_model()

    def _drop_unconfirmed(self) -> None:
        """Releases before 0.3 stored what a server sent, even if it had lost its plugin or misread its states."""
        if CONFIRMED in self._store.get(SIGNATURE.encode()):
            return
        needs_no_plugin = (SIGNATURE, variant_key(None))
        if self._store.keep_only(lambda name: name in needs_no_plugin or name.startswith("JudgeSpec(")):
            log.warning(
                "An earlier release stored the steered results and states in %s without checking the server again, "
                "so they are computed again. Judgements are kept.",
                self._folder,
            )
        self._store.put(SIGNATURE.encode(), {CONFIRMED: True})
        self._store.commit()

    def _another_model(self) -> InputError:
        same, changed = ("name", "weights or its server") if self._limits.signature else ("weights", "code")
        return InputError(
            f"{self._folder} holds a run with another model: this one has the same {same}, but no longer "
            f"gives the stored results. Its {changed} may have been patched or upgraded. Choose a new --out."
        )

    def _check_judge(self, stored: Sequence[Stored]) -> None:
        by_score = defaultdict(list)
        for request, judgement in stored:
            by_score[judgement["score"]].append((request, judgement))
        # One of each score first, since another judge may agree on most replies and differ on the steered ones.
        chosen = list(islice(filter(None, chain(*zip_longest(*by_score.values()))), JUDGEMENTS))
        gaps = np.array([abs(before["score"] - now["score"]) for before, now in self._again(chosen) if now])
        if (gaps >= FAR_APART).any() or 2 * np.count_nonzero(gaps) > len(chosen):
            [judge] = chosen[0][0].variants
            log.warning("The judge %s no longer gives its stored scores, so every reply is judged again.", judge.name)
            self._store.forget(judge.digest)


def _kinds(request: Request) -> dict[str, Any]:
    """The kinds of row that the request asks for, with a variant of each."""
    if isinstance(request, Judge):
        return {judge.digest: judge for judge in request.judges}
    if isinstance(request, Score):
        return {"unsteered" if steer is None else "steered": steer for steer in reversed(request.steers)}
    return {"states": request.taps[-1]} if isinstance(request, Capture) else {}
