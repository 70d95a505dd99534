"""Opens a checkpoint or an ONNX export for prediction. Only a checkpoint imports torch."""

import os

from constrained_generation.errors import HidecError
from modeling_hidec.inference.predictor import Predictor
from modeling_hidec.outputs.own_files import is_export


def open_model(
    source: Predictor | str | os.PathLike[str], device: str | None = None, revision: str | None = None
) -> Predictor:
    """A model that is already loaded comes back as it is."""
    if not isinstance(source, str | os.PathLike):
        if device or revision:
            raise HidecError("device and revision are for opening a saved model, and this one is already loaded.")
        return source
    if is_export(source):
        if revision or device not in (None, "cpu"):
            raise HidecError(f"{source} is a local export, which runs on the CPU. Leave out --device and --revision.")
        from modeling_hidec.export.runtime import OnnxClassifier

        return OnnxClassifier(source)
    from modeling_hidec.checkpoint.loading import load

    return load(source, device, revision)
