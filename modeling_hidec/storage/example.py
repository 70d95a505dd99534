"""The example that a model's card shows."""

import warnings
from typing import Any

from modeling_hidec.core.automation import SUGGESTIONS
from modeling_hidec.core.predictor import Predictor

TEXT_CHARACTERS = 200
TRIED_LEAVES = 100
"""The first of these whose name the model can read is shown."""


def example_answer(model: Predictor) -> dict[str, Any]:
    """The model's answers to the name of a leaf. A card is published, so it quotes no training text."""
    taxonomy = model.taxonomy
    leaves = taxonomy.is_leaf.nonzero()[0][:TRIED_LEAVES]
    names = [" ".join(taxonomy.names[leaf].split())[:TEXT_CHARACTERS] for leaf in leaves]
    text = names[model.has_text(model.tokenize(names)).argmax()]
    with warnings.catch_warnings(action="ignore"):  # The user did not ask for this prediction.
        [answers] = model.predict([text], top_k=SUGGESTIONS)
    return {"text": text, "answers": [{"label": own["label"], "score": round(own["score"], 3)} for own in answers]}
