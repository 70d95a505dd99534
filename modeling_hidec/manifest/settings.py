"""What each setting of a `config.json` or an `export.json` may hold. People edit these files by hand."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

from constrained_generation.errors import HidecError

POOLING_MODES = ("mean", "cls", "max", "lasttoken", "weightedmean")

Check = Callable[[Any], bool]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_share(value: Any) -> bool:
    return _is_number(value) and 0 <= value <= 1


def _is_count(value: Any) -> bool:
    return _is_number(value) and isinstance(value, Integral) and int(value) >= 0


def _is_size(value: Any) -> bool:
    return _is_count(value) and value > 0


def _or_null(check: Check) -> Check:
    return lambda value: value is None or check(value)


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list | tuple) and all(map(check, value))


def _are_columns(value: Any) -> bool:
    """Lists of numbers, all of one length."""
    return _list_of(_list_of(_is_number))(value) and len({len(column) for column in value}) == 1 and len(value[0]) > 0


def _is_calibration(value: Any) -> bool:
    if not isinstance(value, dict) or value.get("status") not in ("fitted", "stale", "zero-shot"):
        return False
    if value["status"] == "fitted" and not (_is_count(value.get("rows")) and "evidence" in value):
        return False
    curve = value.get("curve")
    if curve is not None and not (_are_columns(curve) and len(curve) == 2):
        return False
    if not _list_of(lambda id_: isinstance(id_, str))(value.get("shared", [])):
        return False
    if not _or_null(_is_number)(value.get("min_familiarity")):
        return False
    return all(_or_null(_is_evidence)(value.get(name)) for name in ("evidence", "automation"))


def _is_evidence(value: Any) -> bool:
    names = ("scores", "answered", "loss", "answers", "wrong")
    if not isinstance(value, dict) or ("distinct" in value and not _is_evidence(value["distinct"])):
        return False
    if not _dict_of(_is_evidence)(value.get("ruled", {})):
        return False
    return _is_count(value.get("rows")) and _are_columns([*map(value.get, names)])


def _dict_of(check: Check) -> Check:
    return lambda value: isinstance(value, dict) and all(map(check, value.values()))


def _is_shape(value: Any) -> bool:
    """The name of an integer type, and then the sizes."""
    is_list = isinstance(value, list) and len(value) > 1
    return is_list and value[0] in ("uint8", "int8", "int16", "int32", "int64") and all(map(_is_count, value[1:]))


_KINDS: list[tuple[str, Check, str]] = [
    (
        "a number",
        _is_number,
        "logit_scale scale lexical_fading pooling_fading lexical_weight name_weight parent_weight child_bias "
        "mass_weight",
    ),
    ("a number from 0 to 1", _is_share, "threshold decoder_dropout embedding_dropout label_smoothing"),
    (
        "a whole number",
        _is_count,
        "lexical_tokens lexical_matches lexical_pair_texts pad_id closing_tokens prompt_start decoder_layers "
        "unlabelled_texts",
    ),
    (
        "a whole number above 0",
        _is_size,
        "max_tokens read_tokens beam decoder_heads feed_forward_ratio most_labels text_vocab_size nearest_prototypes",
    ),
    ("a whole number, or null", _or_null(_is_count), "beam_size window_tokens"),
    (
        "true or false",
        lambda value: value in (True, False),
        "single_path pooled_text residual hierarchy_mask level_embedding label_bias paper_rule ancestor_repair "
        "constrained linearized decides_one_path implies_ancestors scores_every_node uses_prototypes has_prototypes "
        "has_all_digests has_abbreviations matches_letters embeds_synonyms",
    ),
    ("true, false or null", lambda value: value in (True, False, None), "include_prompt"),
    ("a list of whole numbers, or null", _or_null(_list_of(_is_count)), "lexical_size memory_shape prompt_ids"),
    (f"one of {', '.join(POOLING_MODES)}", lambda value: value in POOLING_MODES, "pooling"),
    ("a list of column names, or null", _or_null(_list_of(lambda name: isinstance(name, str))), "text_columns"),
    ("what training writes, or null", _or_null(_dict_of(_dict_of(_is_shape))), "table_shapes"),
    ("what `hidec calibrate` writes, or null", _or_null(_is_calibration), "calibration"),
]


def check_settings(settings: Mapping[str, Any], owner: str) -> None:
    for expected, check, names in _KINDS:
        for name in names.split():
            if name in settings and not check(settings[name]):
                raise HidecError(f"In {owner}, {name} should be {expected}, but is {settings[name]!r:.60}.")
