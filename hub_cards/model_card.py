"""A checkpoint's README.md, from recorded facts."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from huggingface_hub import EvalResult, ModelCardData

from hub_cards.markdown import plain, table, taxonomy_section, whole_card

METRICS = {"micro_f1": "Micro-F1", "macro_f1": "Macro-F1", "exact_match": "Exact match"}
LEVEL_COLUMNS = {
    "level": "Level",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "support": "Support",
}

TITLE_CHARACTERS = 60
STEP_SETTINGS = (
    *("epochs", "batch_size", "gradient_accumulation", "learning_rate", "decoder_learning_rate", "label_learning_rate"),
    *("label_epsilon", "weight_decay", "warmup", "max_gradient_norm", "frozen_share", "patience"),
)
"""These apply only if gradient steps shaped the saved weights."""
IDLE_VALUES = {"learning_rate": 0, "frozen_share": 0, "gradient_accumulation": 1, "mixed_precision": "no"}
"""A setting with this value does nothing."""

HIDEC_CITATION = """@inproceedings{im2023hidec,
  title = {Hierarchical Text Classification as Sub-hierarchy Sequence Generation},
  author = {Im, SangHun and Kim, GiBaeg and Oh, Heung-Seon and Jo, Seongung and Kim, Dong Hwan},
  booktitle = {Proceedings of the AAAI Conference on Artificial Intelligence},
  year = {2023}
}"""
SEQ2TREE_CITATION = """@inproceedings{yu2022seq2tree,
  title = {Constrained Sequence-to-Tree Generation for Hierarchical Text Classification},
  author = {Yu, Chao and Shen, Yi and Mao, Yue and Cai, Longjun},
  booktitle = {Proceedings of the 45th International ACM SIGIR Conference},
  year = {2022},
  doi = {10.1145/3477495.3531765}
}"""


class Method(NamedTuple):
    name: str
    citation: str


METHODS = {
    "hidec": Method("HiDEC", HIDEC_CITATION),
    "seq2tree": Method("Seq2Tree", SEQ2TREE_CITATION),
    "flat": Method(
        "the flat baseline of HiDEC and Seq2Tree",
        f"{HIDEC_CITATION}\n\n{SEQ2TREE_CITATION}",
    ),
}


def model_card(facts: Mapping[str, Any], repo_id: str | None = None) -> str:
    """The card's text.

    Args:
        facts: `model` (a key of `METHODS`), `config`, `taxonomy` (see `taxonomy_section`) and
            `training` (the record of the training, or empty), and `automation` (the share of rows that is
            accepted at each promised precision). Also `license`, `language`, `dataset` and `revision`,
            each of which may be `None`.
        repo_id: Where the card is published. Without it, the snippet loads the current folder.
    """
    training = facts["training"]
    method = METHODS[facts["model"]]
    title = _title(facts["taxonomy"]["top"])
    name = repo_id.rpartition("/")[-1] if repo_id else title
    nodes = facts["taxonomy"]["nodes"]
    paths = "one path" if facts["config"]["single_path"] else "any number of paths"
    sections = [
        f"# {plain(title)}",
        f"Puts a text into a taxonomy of {nodes:,} nodes, with {paths} per text. "
        f"The method is {method.name}, from the hidec package.",
        _usage_section(repo_id, facts.get("revision"), training.get("example")),
        taxonomy_section(facts["taxonomy"]),
    ]
    if training.get("scores"):
        sections.append(_scores_section(training["scores"]))
    if facts["automation"]:
        sections.append(_automation_section(facts["automation"]))
    if training:
        sections.append(_training_section(training))
    sections.append(_limits_section(facts["config"], training))
    if revealed := what_weights_reveal(facts["config"], training):
        sections.append(f"## Privacy\n\n{revealed}")
    sections.append(f"## Citation\n\n```bibtex\n{method.citation}\n```")
    return whole_card(_metadata(facts, name), sections)


def what_weights_reveal(config: Mapping[str, Any], training: Mapping[str, Any]) -> str:
    """What anyone with a checkpoint can learn about users' texts. Empty only if its record shows that it had none."""
    notes = []
    is_zero_shot = (config.get("calibration") or {}).get("status") == "zero-shot"
    if not (is_zero_shot and is_without_rows(training)):
        notes.append(_what_rows_leave(config))
    if config.get("unlabelled_texts"):
        notes.append(
            "Its weights can reveal whether a given text was among the unlabelled ones that it adapted to. "
            "A label that drew a single text gives that text's embedding away."
        )
    tables = config.get("table_shapes") or {}
    if "known_rows" in tables:
        notes.append("It keeps a digest of each labelled text, so whoever guesses a whole text can read its label.")
    if "corrections" in tables:
        notes.append("It keeps the embedding of each corrected text.")
    if "spelling" in tables and notes:
        notes.append("It lists the words that two or more of its texts share.")
    if config.get("has_abbreviations"):
        notes.append("It lists the abbreviations that it was given.")
    return " ".join(notes)


def is_without_rows(training: Mapping[str, Any]) -> bool:
    """Whether the record of a training shows that no labelled row has entered the weights."""
    data = training.get("data", {})
    return data.get("training_rows") == 0 and data["nodes_without_examples"] == data["nodes"]


def _what_rows_leave(config: Mapping[str, Any]) -> str:
    membership = "Its weights can reveal whether a given text was among its training rows."
    if config.get("has_prototypes"):
        membership += " A label with a single row gives that row's embedding away."
    if not config.get("lexical_size"):
        return membership
    if config.get("lexical_pair_texts", 1) < 2:
        return (
            f"{membership} The weights store the words and word pairs of even a single training text, "
            "so whole rows, names and numbers can be read back. "
            "A model trained anew with this release stores no such pair."
        )
    return (
        f"{membership} The weights list the words of the training texts with their labels, "
        "and the word pairs that two or more texts share. "
        "A name, a number or a phrase that stands in several rows can be read back."
    )


def _title(top: Sequence[tuple[str, Sequence[str]]]) -> str:
    """It names as many of the top nodes as fit."""
    subjects = [name for name, _ in top]
    shown = [textwrap.shorten(subjects[0], TITLE_CHARACTERS, placeholder="…")]
    for subject in subjects[1:]:
        if len(", ".join([*shown, subject])) > TITLE_CHARACTERS:
            shown.append(f"{len(subjects) - len(shown):,} more")
            break
        shown.append(subject)
    *others, last = shown
    return f"Text classifier for {', '.join(others)} and {last}" if others else f"Text classifier for {last}"


def _metadata(facts: Mapping[str, Any], name: str) -> ModelCardData:
    training = facts["training"]
    dataset = facts["dataset"]
    results = _eval_results(training["scores"], dataset) if training.get("scores") else None
    encoder = training.get("settings", {}).get("encoder", "")
    is_hub_encoder = "/" in encoder  # A local folder is recorded by its last name alone.
    tags = ["hidec", facts["model"], "hierarchical-classification", "taxonomy"]
    return ModelCardData(
        library_name="transformers",
        pipeline_tag="text-classification",
        tags=list(dict.fromkeys(tags)),
        base_model=encoder if is_hub_encoder else None,
        datasets=[dataset] if dataset else None,
        license=facts["license"],
        language=facts["language"],
        model_name=name if results else None,
        eval_results=results,
    )


def _eval_results(scores: Mapping[str, Any], dataset: str | None) -> list[EvalResult]:
    return [
        EvalResult(
            task_type="text-classification",
            dataset_split="validation",
            metric_type=key,
            metric_name=title,
            metric_value=round(scores[key], 2),
            dataset_type=dataset or "unpublished",
            dataset_name=dataset or "Unpublished data",
        )
        for key, title in METRICS.items()
    ]


def _usage_section(repo_id: str | None, revision: str | None, example: Mapping[str, Any] | None) -> str:
    location = json.dumps(repo_id or ".")
    if revision:
        location += f", revision={json.dumps(revision)}"
    requirements = "This needs Python 3.11 or later, torch, and transformers 5.17 or later."
    if not repo_id:
        requirements += " Run it in the checkpoint's folder."
    text = example["text"] if example else "A text to classify"
    literal = json.dumps(text, ensure_ascii=False).replace("`", "\\u0060")  # A backtick could end the block.
    usage = f"""## Usage

{requirements}

```python
from transformers import pipeline

classify = pipeline("hierarchical-classification", model={location}, trust_remote_code=True)
answers = classify({literal}, top_k=3)
print(answers)
```

Each answer has an `id`, a `label`, a `path`, a `score` and a `source`. \
Without `top_k` the model decides, and may give no label. \
The stock `text-classification` pipeline works too, and always gives a label."""
    if not example:
        return usage
    answers = [(answer["label"], f"{answer['score']:.3f}") for answer in example["answers"]]
    return f"{usage}\n\nThe text above is a label's name. Its answers are:\n\n{table(['Label', 'Score'], answers)}"


def _automation_section(shares: Mapping[float, float]) -> str:
    rows = [(f"{level:.0%}", f"{share:.0%}" if share else "none") for level, share in shares.items()]
    paragraphs = [
        "## Automation",
        "With `automate=0.95`, each answer has a `decision`: `auto` or `review`. With 95% confidence, at least that "
        "share of the `auto` texts is wholly right, if new texts come from the same source as the validation rows.",
        table(["Promised to be right", "Rows automated"], rows),
    ]
    return "\n\n".join(paragraphs)


def _scores_section(scores: Mapping[str, Any]) -> str:
    overall = [scores[key] for key in METRICS]
    levels = [[level[key] for key in LEVEL_COLUMNS] for level in scores["per_level"]]
    paragraphs = [
        "## Scores",
        f"In percent, on {scores['rows']:,} validation rows. A label counts with its ancestors.",
        table(list(METRICS.values()), [overall]),
        table(list(LEVEL_COLUMNS.values()), levels),
    ]
    return "\n\n".join(paragraphs)


def _training_section(training: Mapping[str, Any]) -> str:
    rows = {"training rows": f"{training['data']['training_rows']:,}"}
    if unlabelled := training["data"].get("unlabelled_rows"):
        rows["unlabelled texts that it adapted to"] = f"{unlabelled:,}"
    if corrections := training["data"].get("corrections"):
        rows["corrections since, which changed no weight"] = f"{corrections:,}"
    if model_labelled := training["data"].get("model_labelled_rows"):
        rows["model-labelled rows, whose labels another model gave"] = f"{model_labelled:,}"
    if training["best_epoch"]:
        rows["saved epoch"] = training["best_epoch"]
    for name, value in _applied_settings(training).items():
        rows[name.replace("_", " ")] = str(value)
    return "## Training\n\n" + table(["Setting", "Value"], rows.items())


def _applied_settings(training: Mapping[str, Any]) -> dict[str, Any]:
    settings = training["settings"]
    unused = set() if training["best_epoch"] else set(STEP_SETTINGS)
    unused |= {name for name, value in IDLE_VALUES.items() if settings.get(name) == value}
    if not training["data"].get("validation_rows"):
        unused.add("patience")
    if settings.get("predict_tokens") == settings.get("max_tokens"):
        unused.add("predict_tokens")
    if settings.get("start_from") or settings.get("model") == "seq2tree":
        unused.add("warm_start")
    return {name: value for name, value in settings.items() if name not in unused and value not in (None, {})}


def _limits_section(config: Mapping[str, Any], training: Mapping[str, Any]) -> str:
    limits = [
        f"Its encoder reads only the first {config['max_tokens']} tokens of a text.",
        "It knows only this taxonomy, and may give a confident answer to a text that fits nowhere in it.",
        _calibration_limit(config.get("calibration") or {}),
    ]
    if training.get("scores"):
        limits.append("The model was also tuned on validation rows, so new data may score lower.")
    else:
        limits.append("No validation scores are recorded for these weights.")
    if unseen_nodes := training.get("data", {}).get("nodes_without_examples"):
        limits.append(f"Nodes without a training example: {unseen_nodes:,}.")
    return "## Limits\n\n" + "\n".join(f"- {limit}" for limit in limits)


def _calibration_limit(calibration: Mapping[str, Any]) -> str:
    status = calibration.get("status")
    if status == "fitted":
        rows = calibration["rows"]
        return f"Its scores were calibrated on {rows:,} rows, and hold only for texts like those."
    if status == "zero-shot":
        return "Its scores are not calibrated: it was made without validation rows."
    if status == "stale":
        return "Its scores are not calibrated: it has changed since they were."
    return "Its scores are not calibrated probabilities."
