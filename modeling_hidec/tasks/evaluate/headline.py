"""The few figures that a manager needs, in sentences. The command and the report both begin with them."""

from collections.abc import Mapping
from typing import Any

from constrained_generation.options import flag_of

USUAL_LEVEL = 0.95


def sentences(scores: Mapping[str, Any]) -> list[str]:
    """`scores` is the result of `evaluate`."""
    lines = [f"The whole answer is right for {scores['exact_match']:.1f}% of the {scores['rows']:,} rows."]
    if trained := scores["trained_rows"]:
        lines.append(f"The model was trained on {trained:,} of these rows, so it will do worse on new ones.")
    if known := scores["known_rows"]:
        lines.append(f"{known:,} of these rows have a known answer, as a name or a labelled row, so they test nothing.")
    if ruled := scores["ruled_rows"]:
        lines.append(f"A rule fixes or narrows the answer for {ruled:,} of these rows.")
    if weights := scores["options"].get("weight_column"):
        lines.append(f"In each percentage, a row counts by its {weights!r}.")
    subject = "The right label" if scores["single_path"] else "A right label"
    lines.append(f"{subject} is among the first three for {scores['top_3_accuracy']:.1f}% of the rows that have one.")
    if {"precision", "min_score"} & scores["options"].keys():
        lines.append(
            f"The model may give a broader label, or none: {scores['coverage']:.1f}% of the rows get an answer, "
            f"at level {scores['mean_depth']:.1f} on average, and {scores['answer_precision']:.1f}% of these are right."
        )
    lines.append(_automation_sentence(stated_automation(scores)))
    if "against" in scores:
        lines += _comparison_sentences(scores["against"])
    return lines


def tiles(scores: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Titles and figures. A figure that an earlier tile already shows is left out."""
    automation = stated_automation(scores)
    figures = {
        "Wholly right": scores["exact_match"],
        "Among the first three": scores["top_3_accuracy"],
        f"Automated at {_percent(automation['level'])}": automation["automated"] or None,
        "Micro-F1": scores["micro_f1"],
        "Macro-F1": scores["macro_f1"],
    }
    titles: dict[str, str] = {}
    for title, figure in figures.items():
        if figure is not None:
            titles.setdefault(f"{figure:.1f}", title)
    return [(title, figure) for figure, title in titles.items()]


def describe_options(options: Mapping[str, Any]) -> str:
    """As flags."""
    flags = [flag_of(name) if value is True else f"{flag_of(name)} {value}" for name, value in options.items()]
    return " ".join(flags) or "none"


def stated_automation(scores: Mapping[str, Any]) -> Mapping[str, Any]:
    """That at the level which was asked for. Otherwise at 95%, or at a lower level if only that one is promised."""
    by_level = {item["level"]: item for item in scores["automation"]}
    if "automate" in scores["options"]:
        return by_level[scores["options"]["automate"]]
    promised = [level for level, item in by_level.items() if level <= USUAL_LEVEL and item["automated"] is not None]
    return by_level[max(promised, default=USUAL_LEVEL)]


def _automation_sentence(item: Mapping[str, Any]) -> str:
    level = _percent(item["level"])
    if item["automated"] is None:
        return (
            f"No row can be automated, since the model does not promise {level} right here. "
            f"In hindsight, {item['in_hindsight']:.1f}% of these rows could have been."
        )
    sentence = f"{item['automated']:.1f}% of the rows can be automated with a promise of {level} right."
    if item["automated"]:
        sentence += f" Here {item['automated_precision']:.1f}% of those are right."
    return sentence


def _comparison_sentences(comparison: Mapping[str, Any]) -> list[str]:
    if not (comparison["better"] or comparison["worse"] or comparison["labels"]):
        return [f"{comparison['model']} is right and wrong in just the same rows."]
    lines = [
        f"Against {comparison['model']}, {len(comparison['better']):,} rows became right "
        f"and {len(comparison['worse']):,} became wrong."
    ]
    for name, title in (("exact_match", "The share of right answers"), ("micro_f1", "Micro-F1")):
        change = comparison[name]
        verdict = "is more than chance" if change["exceeds_chance"] else "could be chance"
        p_value = "p < 0.001" if change["p_value"] < 0.001 else f"p = {change['p_value']:.3f}"
        lines.append(f"{title} went from {change['old']:.1f} to {change['new']:.1f}, which {verdict} ({p_value}).")
    return lines


def _percent(level: float) -> str:
    return f"{100 * level:g}%"
