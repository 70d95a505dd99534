"""Reads the facts that a checkpoint or a data set records, and makes its card of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.labels.summary import counts
from constrained_generation.labels.taxonomy import Taxonomy
from hub_cards.dataset_card import dataset_card
from hub_cards.model_card import model_card
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import Promise
from modeling_hidec.manifest.parts import DATA_FILE, RECORD_FILE, check_version, read_json
from modeling_hidec.storage.card_options import CardOptions, language_codes


def checkpoint_card(
    folder: Path,
    repo_id: str | None = None,
    given: CardOptions = CardOptions(),  # noqa: B008
    revision: str | None = None,
) -> str:
    config = read_json(folder / "config.json")
    training = read_record(folder)
    facts = {"model": config["model_type"].removeprefix("hidec-"), "config": config, "training": training}
    calibration = config.get("calibration") or {}
    promised = Calibration(status=calibration.get("status"), automation=calibration.get("automation"))
    facts["automation"] = Promise(promised, automates=True).shares()
    facts["revision"] = revision
    facts["dataset"] = training.get("data", {}).get("hub_name")
    return model_card(facts | _shared_facts(folder, training.get("card", {}), given), repo_id)


def data_set_card(folder: Path, repo_id: str | None = None, given: CardOptions = CardOptions()) -> str:  # noqa: B008
    record = _read_versioned(folder / DATA_FILE)
    return dataset_card({"splits": record["splits"]} | _shared_facts(folder, record["card"], given), repo_id)


def read_record(folder: Path) -> dict[str, Any]:
    """A checkpoint's `training.json`, which is empty if there is none."""
    file = folder / RECORD_FILE
    return _read_versioned(file) if file.exists() else {}


def record_of(model: Predictor) -> dict[str, Any]:
    """What training recorded in the checkpoint that the model came from, if anything."""
    return read_record(model.folder) if model.folder else {}


def public_name(source: str) -> str:
    """A record may be published, so it names a local folder by its last part alone."""
    return Path(source).resolve().name if Path(source).exists() else source


def _read_versioned(file: Path) -> dict[str, Any]:
    record = read_json(file)
    if "format_version" not in record:
        raise HidecError(f"{file} has no format version, so hidec did not write it. Move it away.")
    check_version(file.name, record["format_version"])
    return record


def _shared_facts(folder: Path, recorded: Mapping[str, str | None], given: CardOptions) -> dict[str, Any]:
    taxonomy = Taxonomy.from_dict(read_json(folder / "taxonomy.json"))
    top = []
    for node in taxonomy.layers[0]:
        _, children = taxonomy.children_of(np.array([node]))
        top.append((taxonomy.names[node], [taxonomy.names[child] for child in children]))
    codes = language_codes(given.text_language or recorded.get("text_language"))
    return {
        "taxonomy": {**counts(taxonomy), "top": top},
        "license": given.license or recorded.get("license"),
        "language": list(dict.fromkeys(filter(None, codes))) or None,
    }
