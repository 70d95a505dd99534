"""The example that a model's card shows."""

import warnings
from typing import Any

from modeling_hidec.inference.automation import SUGGESTIONS
from modeling_hidec.inference.predictor import Predictor

TEXT_CHARACTERS = 200


def example_answer(model: Predictor) -> dict[str, Any]:
    """The model's answers to the name of its first leaf. A card is published, so it quotes no training text."""
    taxonomy = model.taxonomy
    name = taxonomy.names[int(taxonomy.is_leaf.argmax())]
    text = " ".join(name.split())[:TEXT_CHARACTERS]
    with warnings.catch_warnings(action="ignore"):  # The user did not ask for this prediction.
        [answers] = model.predict([text], top_k=SUGGESTIONS)
    return {"text": text, "answers": [{"label": own["label"], "score": round(own["score"], 3)} for own in answers]}
