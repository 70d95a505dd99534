"""Opens a checkpoint or an ONNX export for prediction. Only a checkpoint imports torch."""

import os

from .own_files import EXPORT_FILE
from .predictor import Predictor


def is_export(source: str | os.PathLike[str]) -> bool:
    return os.path.isfile(os.path.join(source, EXPORT_FILE))


def open_model(source: str | os.PathLike[str], device: str | None = None) -> Predictor:
    if is_export(source):
        from .export.runtime import OnnxClassifier

        return OnnxClassifier(source)
    from .loading import load

    return load(source, device)
