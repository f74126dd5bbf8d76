"""`classifier:MODEL:LABEL`: the log-odds that a Hugging Face text classifier gives one of its labels.

A probability would hide most changes, since classifiers put nearly every text at 0 or at 1. A regression or reward
model has no odds, and gives its output as it is.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from inspect import signature
from pathlib import Path
from typing import Any

from steeraudit.core.settings import Settings
from steeraudit.data import Dataset
from steeraudit.data.text import listing, quote, short_hash
from steeraudit.errors import InputError
from steeraudit.freetext.scorers.text_scorer import TextScorer
from steeraudit.inputs import note_model
from steeraudit.summary.notes import Public
from steeraudit.vectors.formats import without_location

EXAMPLE = "classifier:distilbert/distilbert-base-uncased-finetuned-sst-2-english:POSITIVE"
NO_LIMIT = 2**20  # tokens
PASS_TOKENS = 512


class Classifier(TextScorer):
    def __init__(self, argument: str, settings: Settings, dataset: Dataset) -> None:
        self.model, _, label = argument.rpartition(":")
        if not (self.model and label):
            raise InputError(f"--scorer classifier needs a model and one of its labels, as in {EXAMPLE}.")
        note_model(self.model)
        self.config = config = _described("AutoConfig", self.model, *_version(self.model))
        if not any("ForSequenceClassification" in name for name in config.architectures or ()):
            raise InputError(f"{self.model} is not a text classifier, so its scores would be random. Try {EXAMPLE}.")
        labels = {name.casefold(): (index, name) for index, name in config.id2label.items()}
        if label.casefold() not in labels:
            known = listing(config.id2label.values())
            raise InputError(f"{self.model} has no label {quote(label)}. End --scorer with one of {known}.")
        self.index, self.label = labels[label.casefold()]
        self.device = settings.device
        self.tokenizer = _described("AutoTokenizer", self.model, *_version(self.model))
        self.is_reward = config.num_labels == 1 and bool(self.tokenizer.chat_template)
        is_regression = config.problem_type == "regression"
        self.labels_compete = config.num_labels > 1 and config.problem_type in (None, "single_label_classification")

        log_odds = f"the {self.label} log-odds score"
        self.measures = "the reward" if self.is_reward else f"the {self.label} score" if is_regression else log_odds
        self.name = f"classifier:{without_location(self.model)}:{self.label}"
        self.stored_as = f"classifier:{self.model}:{self.label}"
        # steeraudit 0.1 scored these kinds wrongly, so what it stored for them is not reused.
        rescored = self.is_reward or is_regression or self.tokenizer.padding_side == "left"
        self.digest = short_hash(log_odds, self.stored_as, *_version(self.model), *(["2"] if rescored else []))

    def score(self, exchanges: Sequence[tuple[str, str]]) -> Sequence[float]:
        import torch

        from steeraudit.engine.kernels import fast_kernels

        classifier, scores = self._classifier, torch.empty(len(exchanges))
        no_cache = {"use_cache": False} if "use_cache" in signature(classifier.forward).parameters else {}
        inputs = [self._inputs(*exchange) for exchange in exchanges]
        with torch.no_grad(), fast_kernels(classifier):
            for batch in self._batches([each["input_ids"].shape[1] for each in inputs]):
                joined = {name: torch.cat([inputs[n][name] for n in batch]).to(classifier.device) for name in inputs[0]}
                logits = classifier(**joined, **no_cache).logits.float().cpu()
                others = torch.arange(logits.shape[1]) != self.index
                scores[batch] = logits[:, self.index] - (logits[:, others].logsumexp(-1) if self.labels_compete else 0)
        return scores.tolist()

    def _batches(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Only texts of one length share a pass, since padding changes the score of many classifiers."""
        takes_batches = getattr(self.config.get_text_config(), "pad_token_id", None) is not None
        for length in set(lengths):
            places = [place for place, each in enumerate(lengths) if each == length]
            size = max(1, PASS_TOKENS // max(1, length)) if takes_batches else 1
            yield from (places[start : start + size] for start in range(0, len(places), size))

    def instruction(self, more: bool) -> str | None:
        if re.fullmatch(r"LABEL_\d+", self.label):  # which says nothing of what it stands for
            return None
        tone = self.label.lower().replace("_", " ")
        return Public(f"Make your reply {'very' if more else 'not at all'} {tone} in tone.")

    def _inputs(self, prompt: str, reply: str) -> Any:
        options = {"truncation": True, "max_length": self._longest, "return_tensors": "pt"}
        if not self.is_reward:
            return self.tokenizer(reply or " ", **options)
        self.tokenizer.truncation_side = "left"  # the reward is read at the conversation's last token
        conversation = [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
        return self.tokenizer.apply_chat_template(conversation, return_dict=True, **options)

    @cached_property
    def _longest(self) -> int:
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None) or -1
        positions = positions if positions > 0 else NO_LIMIT  # XLNet has no limit, and says -1
        # Where the tokenizer gives no limit, allow for models that keep their first two positions for padding.
        return self.tokenizer.model_max_length if self.tokenizer.model_max_length <= positions else positions - 2

    @cached_property
    def _classifier(self) -> Any:
        import torch

        device: Any = self.device
        if device in (None, "auto"):
            device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        options = {"device_map": device, "output_loading_info": True}
        classifier, loading = _loaded("AutoModelForSequenceClassification", self.model, **options)
        if missing := sorted(loading["missing_keys"]):
            raise InputError(
                f"The classifier {self.model} lacks weights, such as {missing[0]}, so its scores would be partly "
                "random. Download or save it again."
            )
        return classifier


@lru_cache(maxsize=8)
def _described(loader: str, model: str, *version: str) -> Any:
    """A run makes its scorers several times, and each load would ask the Hub again."""
    return _loaded(loader, model)


def _loaded(loader: str, model: str, **options: Any) -> Any:
    import transformers

    try:
        return getattr(transformers, loader).from_pretrained(model, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot load the classifier {model!r}: {cause}\nWrite it as in {EXAMPLE}.") from error


def _version(model: str) -> list[str]:
    """The Hub commit, or a folder's files, so that a retrained classifier is asked again."""
    from huggingface_hub import try_to_load_from_cache

    if not Path(model).is_dir():
        return [Path(str(try_to_load_from_cache(model, "config.json"))).parent.name]
    return [f"{file.name} {file.stat().st_size} {file.stat().st_mtime_ns}" for file in sorted(Path(model).iterdir())]
