"""The back end for `--model NAME@URL`."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from steeraudit.backends.limits import Limits
from steeraudit.backends.vllm import answers, checks
from steeraudit.backends.vllm.client import Client, CompletionCall
from steeraudit.backends.vllm.confirming import complete_confirmed
from steeraudit.core.address import Address
from steeraudit.core.settings import Settings, flag
from steeraudit.data.text import quote
from steeraudit.engine.loading import load_description
from steeraudit.engine.requests import Request, Tap
from steeraudit.engine.shape import Shape
from steeraudit.engine.text import Tokenizer, context_length
from steeraudit.errors import InputError
from steeraudit.vectors.formats import without_location
from steeraudit.vectors.steer import Steer

log = logging.getLogger("steeraudit")

# A server batches our requests with whatever else it has, and its GPU may multiply float32 with fewer bits.
LIMITS = Limits(answers.lacks, answers.caveat, rounding=1e-3)
LEAKS = (
    "This server leaks between requests: a steered request leaves its states in the prefix cache, and the next "
    "unsteered one reads them. These results are not affected, but your own traffic will be, unless each steered "
    "request has a cache_salt or the server starts with --no-enable-prefix-caching."
)


class Listed(NamedTuple):
    """A served model, as far as it is known before any completion."""

    root: str  # what the server loaded it from
    config: Any
    text: Tokenizer


def look_up(address: Address, settings: Settings) -> Listed:
    """The configuration and tokenizer come from what the server loaded, or else from the model's name."""
    _refuse_placement(settings)
    with closing(Client(address)) as client:
        cards = {card["id"]: card for card in client.models()}
    if (card := cards.get(address.model)) is None:
        served = ", ".join(quote(name) for name in cards) or "nothing"
        raise InputError(f"The server of {address.name} serves {served}. Put the served name before the @.")
    root = card.get("root") or address.model
    is_elsewhere = Path(root).is_absolute() and not Path(root).is_dir()
    for source in dict.fromkeys([address.model] if is_elsewhere else [root, address.model]):
        try:
            config, tokenizer = load_description(source, revision=settings.revision)
        except InputError as error:
            cause = error
            continue
        # The server counts the last token that it writes, which is never fed.
        context = card["max_model_len"] - 1 if card.get("max_model_len") else context_length(config)
        return Listed(root, config, Tokenizer(tokenizer, context))
    raise InputError(
        f"Prompts are tokenised here, so {address.name} needs its tokenizer and config.json on this machine. Start the "
        f"server with --served-model-name set to its Hugging Face name, or to a folder here that has them.\n{cause}"
    )


def _refuse_placement(settings: Settings) -> None:
    has_local_models = settings.judge or settings.scorer
    for option in ("workers", "gpus_per_worker", "ray", *(() if has_local_models else ("device",))):
        if getattr(settings, option):
            raise InputError(f"{flag(option)} would change nothing, since the server runs the model. Leave it out.")


@contextmanager
def open_served(model: str, address: Address, settings: Settings) -> Iterator["Served"]:
    listed = look_up(address, settings)
    with closing(Client(address)) as client:
        served = Served(model.strip(), client, listed, settings.revision)
        if settings.dtype not in (None, "auto", served.found.dtype):
            raise InputError(f"{address.name} is served in {served.found.dtype}. Leave out --dtype.")
        for warning in served.limits.warnings:
            log.warning("%s", warning)
        yield served


class Served:
    def __init__(self, name: str, client: Client, listed: Listed, revision: str | None) -> None:
        self._name, self._client, self._root, self._revision = name, client, listed.root, revision
        self.text, shape = listed.text, Shape.from_config(listed.config)
        self.found = found = checks.check_server(client, self.text, shape)
        self.shape = shape._replace(low_precision=found.dtype != "float32")
        self.limits = replace(
            LIMITS,
            lacks=partial(answers.lacks, unhookable=shape.n_blocks - 1 if found.stale_residual else None),
            warnings=(LEAKS,) if found.leaks else (),
            signature=found.signature,
            signature_rounding=checks.ROUNDING[found.dtype],
        )
        # Without the address, so that a run resumes when its server comes back on another port.
        identity = (client.address.model, listed.root, found.dtype, shape.n_blocks, shape.hidden_size)
        self.fingerprint = f"served-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"

    def describe(self) -> dict[str, Any]:
        found = self.found
        return {
            "name": self._name,
            "revision": self._revision,
            "fingerprint": self.fingerprint,
            "dtype": found.dtype,
            "device": "the server",
            "blocks": self.shape.n_blocks,
            "hidden_size": self.shape.hidden_size,
            "path": "served",
            "fallback_reason": None,
            "server": {
                "loaded": without_location(self._root),
                "version": found.version,
                "probe_scores": [round(score, 4) for score in found.signature],
                "counts_positions": found.counts_positions,
                "leaks": found.leaks,
                "stale_residual": found.stale_residual,
                "steering_confirmed": True,
            },
        }

    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None:
        jobs = self._jobs(requests)
        results: dict[int, dict[int, Any]] = {index: {} for index in range(len(jobs))}
        for at_once in {job.at_once for job in jobs}:
            calls: Iterator[tuple[tuple[int, int], CompletionCall]] = (
                ((index, place), call)
                for index, job in enumerate(jobs)
                if job.at_once == at_once
                for place, call in enumerate(job.calls)
            )
            for some in complete_confirmed(self._client, calls, at_once, self.found.probes):
                for (index, place), result in some.items():
                    results[index][place] = result
                if whole := {index for index, _ in some if len(results[index]) == len(jobs[index].calls)}:
                    done({i: jobs[i].rows([result for _, result in sorted(results.pop(i).items())]) for i in whole})

    def _jobs(self, requests: Sequence[Any]) -> list[answers.ServedRequest]:
        """Refuse what the server cannot do, or what does not fit the model, before any work."""
        if reason := next(filter(None, map(self.limits.lacks, requests)), None):
            raise InputError(f"This cannot be done on a served model, since {reason}. Give --model without an address.")
        variants = {variant for request in requests for variant in request.variants}
        for variant in variants:
            if isinstance(variant, Steer):
                self.shape.check_steer(variant)
            elif isinstance(variant, Tap):
                self.shape.check_tap(variant)
        positions = {getattr(part, "at", None) for part in (*variants, *requests)}
        texts = self.text.encode([request.prompt for request in requests], locate_scenario="scenario" in positions)
        return [answers.JOBS[type(each)](self.text, each, text) for each, text in zip(requests, texts, strict=True)]
