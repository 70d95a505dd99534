"""The README.md of the metric's folder, which the Hub keeps as a Space."""

import json

from huggingface_hub import SpaceCard, SpaceCardData

from hub_cards.authorship import stamp


def metric_card(repo_id: str | None = None) -> str:
    metadata = SpaceCardData(title="Hierarchical F1", sdk="static", license="mit", tags=["evaluate", "metric"])
    text = f"""# Hierarchical F1

Micro- and macro-F1, their path-constrained forms, hierarchical precision, recall and F1, exact match and F1 per level,
in percent. The code is that of the hidec package.

```python
import evaluate

metric = evaluate.load({json.dumps(repo_id or "path/to/this/folder")})
metric.compute(references=[["Toys > Kites"]], predictions=[["Toys > Dolls"]])
```"""
    return stamp(str(SpaceCard(f"---\n{metadata.to_yaml()}\n---\n\n{text}")))
