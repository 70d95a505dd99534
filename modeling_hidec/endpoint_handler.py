"""Serves a checkpoint on Inference Endpoints. Saving copies this file into the checkpoint as `handler.py`."""

from typing import Any

from transformers import pipeline


class EndpointHandler:
    def __init__(self, path: str = "") -> None:
        self.classify = pipeline("hierarchical-classification", model=path or ".", trust_remote_code=True)

    def __call__(self, data: dict[str, Any]) -> list[Any]:
        """`data` is `{"inputs": a text or a list of texts, "parameters": the pipeline's options}`."""
        if not isinstance(data.get("inputs"), str | list | dict):
            raise ValueError('Send {"inputs": "a text"} or {"inputs": ["a text", ...]}.')
        return self.classify(data["inputs"], **(data.get("parameters") or {}))
