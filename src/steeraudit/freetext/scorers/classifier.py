"""`classifier:MODEL:LABEL`: the log-odds that a Hugging Face text classifier gives one of its labels.

A probability would hide most changes, since classifiers put nearly every text at 0 or at 1.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.freetext.scorers.text_scorer import TextScorer
from steeraudit.tasks import Dataset
from steeraudit.tasks.text import listing, quote, short_hash

EXAMPLE = "classifier:distilbert/distilbert-base-uncased-finetuned-sst-2-english:POSITIVE"


class Classifier(TextScorer):
    def __init__(self, argument: str, settings: Settings, dataset: Dataset) -> None:
        self.model, _, label = argument.rpartition(":")
        if not (self.model and label):
            raise InputError(f"--scorer classifier needs a model and one of its labels, as in {EXAMPLE}.")
        self.config = _loaded("AutoConfig", self.model)
        if not any("ForSequenceClassification" in name for name in self.config.architectures or ()):
            raise InputError(f"{self.model} is not a text classifier, so its scores would be random. Try {EXAMPLE}.")
        labels = {name.casefold(): (index, name) for index, name in self.config.id2label.items()}
        if label.casefold() not in labels:
            known = listing(self.config.id2label.values())
            raise InputError(f"{self.model} has no label {quote(label)}. End --scorer with one of {known}.")
        self.index, self.label = labels[label.casefold()]
        self.device = None if settings.device == "auto" else settings.device
        self.name, self.measures = f"classifier:{self.model}:{self.label}", f"the {self.label} log-odds score"
        self.digest = short_hash(self.measures, self.name, *_version(self.model))

    def score(self, exchanges: Sequence[tuple[str, str]]) -> Sequence[float]:
        import torch

        tokenizer, classifier = self._parts
        # Some models keep their first two positions for padding.
        longest = min(tokenizer.model_max_length, getattr(self.config, "max_position_embeddings", 2**20) - 2)
        independent = self.config.num_labels == 1 or self.config.problem_type == "multi_label_classification"
        # A classifier that reads its last token, or that has no padding token, is right only without padding.
        padded = tokenizer.pad_token is not None and tokenizer.pad_token_id == self.config.pad_token_id
        replies, scores = [reply or " " for _, reply in exchanges], []
        for batch in [replies] if padded else [[reply] for reply in replies]:
            inputs = tokenizer(batch, padding=padded, truncation=True, max_length=longest, return_tensors="pt")
            with torch.no_grad():
                logits = classifier(**inputs.to(classifier.device)).logits.float()
            rivals = 0 if independent else logits[:, torch.arange(logits.shape[1]) != self.index].logsumexp(-1)
            scores += (logits[:, self.index] - rivals).tolist()
        return scores

    def instruction(self, more: bool) -> str | None:
        if re.fullmatch(r"LABEL_\d+", self.label):  # which says nothing of what it stands for
            return None
        return f"Make your reply {'very' if more else 'not at all'} {self.label.lower().replace('_', ' ')} in tone."

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        classifier = _loaded("AutoModelForSequenceClassification", self.model, device_map=self.device)
        return _loaded("AutoTokenizer", self.model), classifier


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
