"""The `hierarchical-classification` pipeline."""

import inspect
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from torch.utils.data import Dataset
from transformers import Pipeline

from constrained_generation.errors import HidecError
from modeling_hidec.core.decisions import Answer
from modeling_hidec.core.input_rows import SAMPLE_ROWS, Row, TextRow, input_rows, is_one_text
from modeling_hidec.core.predictor import WINDOW, Predictor
from modeling_hidec.core.rule_table import rule_table
from modeling_hidec.models.other_processes import PicklableRemoteCode

OPTIONS = frozenset(inspect.signature(Predictor.predict).parameters) - {"self", "texts", "batch_size"}
STOCK_OPTIONS = frozenset({"truncation", "padding", "num_workers"})
"""Accepted with no effect: texts are always cut and padded, and the tokenizer has threads of its own."""


class HierarchicalClassificationPipeline(PicklableRemoteCode, Pipeline):
    """Per text, the answers best first: `[{"id": ..., "label": "A > B", "path": ["A", "B"], "score": 0.93}]`.

    One text gives its answers, a collection or a table a list of those, and an iterator or a `KeyDataset` an
    iterator. The options are those of the model's `predict`, and may be given here or with each call.
    """

    _load_tokenizer = False  # The model brings its own.
    _load_processor = False
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False

    def __init__(self, model: Any, tokenizer: Any = None, **kwargs: Any) -> None:
        self.options = {name: value for name, value in kwargs.items() if name in OPTIONS or name == "batch_size"}
        if tokenizer is not None:
            model.tokenizer = tokenizer
        super().__init__(model, model.tokenizer, **kwargs)

    def __call__(self, inputs: Any, batch_size: int | None = None, **kwargs: Any) -> Any:
        if unknown := kwargs.keys() - OPTIONS - STOCK_OPTIONS:
            raise HidecError(f"The pipeline has no option {min(unknown)!r}. It takes {', '.join(sorted(OPTIONS))}.")
        if isinstance(kwargs.get("rules"), str):  # An endpoint's handler passes on whatever a request says.
            raise HidecError("In a call, give the rules' file as a Path. Or give its name when you make the pipeline.")
        options = self.options | {name: value for name, value in kwargs.items() if name in OPTIONS}
        if batch_size:
            options["batch_size"] = batch_size
        if is_one_text(inputs):
            return self._forward([inputs], **options)[0]
        if isinstance(inputs, Dataset) and not isinstance(inputs, Iterable):  # Such as `KeyDataset`.
            inputs = map(inputs.__getitem__, range(len(inputs)))  # type: ignore[arg-type]
        if not isinstance(inputs, Iterable | os.PathLike):
            raise HidecError(f"Expected a text or a list of texts, but got {inputs!r:.60}.")
        answers = self._stream(input_rows(inputs, self.model.config.text_columns), options)
        return answers if isinstance(inputs, Iterator) else list(answers)

    def _stream(self, texts: Iterator[TextRow], options: dict[str, Any]) -> Iterator[list[Answer]]:
        while window := list(islice(texts, WINDOW)):
            if options.get("rules") is not None:  # They are read once, and not for each window.
                sample = [row.cells for row in window[:SAMPLE_ROWS]]
                options = options | {"rules": rule_table(options["rules"], self.model.lookup, sample)}
            yield from self._forward(window, **options)

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, {}, {}  # `__call__` handles the options itself.

    def preprocess(self, texts: list[Row]) -> list[Row]:
        return texts

    def _forward(self, texts: Iterable[Row], **options: Any) -> list[list[Answer]]:
        return self.model.predict(texts, **options)

    def postprocess(self, answers: list[list[Answer]]) -> list[list[Answer]]:
        return answers

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """The model's checkpoint already holds the tokenizer and this pipeline's code."""
        self.model.save_pretrained(save_directory, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """The stock method would create a public repository."""
        return self.model.push_to_hub(repo_id, **options)
