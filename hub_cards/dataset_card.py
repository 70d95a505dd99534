"""The README.md of a taxonomy with its labelled rows."""

import json
from collections.abc import Mapping
from typing import Any

from huggingface_hub import DatasetCardData

from hub_cards.markdown import plain, table, taxonomy_section, whole_card

SIZE_CATEGORIES = {
    1_000: "n<1K",
    10_000: "1K<n<10K",
    100_000: "10K<n<100K",
    1_000_000: "100K<n<1M",
    10_000_000: "1M<n<10M",
}
"""The Hub's name for a data set with fewer rows than each limit."""
LARGEST_CATEGORY = "10M<n<100M"


def dataset_card(facts: Mapping[str, Any], repo_id: str | None = None) -> str:
    """The card's text.

    Args:
        facts: `taxonomy` (see `taxonomy_section`), `license`, `language`, and `splits`, which maps
            each split to its counts of `rows`, `labels` and `unlabelled` rows.
        repo_id: Where the card is published. Without it, the snippet loads the current folder.
    """
    name = repo_id.rpartition("/")[-1] if repo_id else "Texts in a taxonomy"
    sections = [
        f"# {plain(name)}",
        "Texts labelled with the nodes of a taxonomy. `text` is the text, `labels` holds the ids "
        "of its nodes, and `paths` their names from the top level down. A label implies its ancestors.",
        _splits_table(facts["splits"]),
        _usage(repo_id),
        taxonomy_section(facts["taxonomy"]),
    ]
    return whole_card(_metadata(facts), sections)


def _metadata(facts: Mapping[str, Any]) -> DatasetCardData:
    splits = facts["splits"]
    total_rows = sum(counts["rows"] for counts in splits.values())
    files = [{"split": split, "path": f"{split}.parquet"} for split in splits]
    return DatasetCardData(
        task_categories=["text-classification"],
        tags=["hidec", "hierarchical-classification", "taxonomy"],
        size_categories=_size_category(total_rows),
        license=facts["license"],
        language=facts["language"],
        configs=[{"config_name": "default", "data_files": files}],
    )


def _size_category(rows: int) -> str:
    for limit, category in SIZE_CATEGORIES.items():
        if rows < limit:
            return category
    return LARGEST_CATEGORY


def _splits_table(splits: Mapping[str, Mapping[str, int]]) -> str:
    rows = []
    for split, counts in splits.items():
        labels_per_row = counts["labels"] / counts["rows"]
        rows.append([split, f"{counts['rows']:,}", labels_per_row, f"{counts['unlabelled']:,}"])
    return table(["Split", "Rows", "Labels per row", "Rows without a label"], rows)


def _usage(repo_id: str | None) -> str:
    location = json.dumps(repo_id or ".")
    return f"""```python
from datasets import load_dataset

data = load_dataset({location})
```"""
