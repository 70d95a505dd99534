"""Work that only the main process does. The others wait, and get its result."""

from collections.abc import Callable
from typing import Any, TypeVar

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list

from modeling_hidec.models.classifier import HierarchicalClassifier

Result = TypeVar("Result")


def on_main_process(accelerator: Accelerator, work: Callable[[], Result]) -> Result:
    """Every process must call this. `work` must not exchange anything between them."""
    results: list[Any] = [work() if accelerator.is_main_process else None]
    return broadcast_object_list(results)[0]


def share_lexicon_and_calibration(accelerator: Accelerator, model: HierarchicalClassifier) -> None:
    config = model.config
    lexicon, shape, pair_texts, calibration = on_main_process(
        accelerator, lambda: (model.lexicon, config.lexicon_shape, config.lexical_pair_texts, model.calibration)
    )
    if not accelerator.is_main_process:
        model.set_lexicon(lexicon, shape.rows if shape else 0, pair_texts)
        model.set_calibration(calibration)
