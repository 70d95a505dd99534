"""What each part of the closed-form evidence earns: `python benchmarks/ablation.py DATA`.

Each set is fitted with one part switched off at a time, and scored on its validation rows. The settings are `init` on
the names, 200 rows under the frozen encoder, and 2,000 rows under `instant`. A loss is in points of micro-F1.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from cached_encoder import cache_embeddings
from evidence import Bench
from harness import quieten_transformers

from modeling_hidec.training.calibration import SPREADS
from modeling_hidec.training.recipes import EVIDENCE

RECIPE_OF_SETTING = {"names": "fast", "200": "fast", "2000": "instant"}
LONG_WORDS = 25


class Case(NamedTuple):
    has_rows: bool
    is_static: bool
    is_multi_path: bool
    is_long: bool


class Part(NamedTuple):
    name: str
    switched_off: AbstractContextManager[Any]
    applies: Callable[[Case], bool] = lambda case: True


def patched(name: str, value: Any) -> AbstractContextManager[Any]:
    return patch(f"modeling_hidec.{name}", value)


def with_rows(case: Case) -> bool:
    return case.has_rows


def multi_path(case: Case) -> bool:
    return case.is_multi_path


def long_texts(case: Case) -> bool:
    return case.has_rows and case.is_long


def static(case: Case) -> bool:
    return case.is_static


def no_masses(masses: Any, cells: Any) -> Any:
    return cells.ends, np.zeros(len(cells.ends)), np.zeros(len(cells.ends))


PARTS = [
    Part("Prototypes: the nearest nodes' mass", patched("evidence.masses.Masses.log_masses", no_masses)),
    Part(
        "Prototypes: the labels' warm start",
        patched("training.prototype_fit.subtree_vectors", lambda own: 0 * own.sums()[:-1]),
    ),
    Part("Prototypes: centring", patched("evidence.fitting.prototypes.CENTRING", 1e-9)),
    Part("Letters", patched("evidence.masses.LETTERS_WEIGHT", 0.0), lambda case: not case.is_static),
    Part("SVMs", patched("training.lexicon_fit.fit_per_parent", lambda *fit: [])),
    Part("SVMs: pairs of tokens", patched("evidence.lexicon.PAIR_WEIGHT", 1e-9), static),
    Part("SVMs: late words fade", patch.dict(EVIDENCE, lexical_fading=0.0), long_texts),
    Part("SVMs: less IDF", patched("evidence.fitting.svm.IDF_POWER", 0.0), static),
    Part("SVMs: names are short", patched("evidence.fitting.per_parent._name_norm", lambda *lengths: 1.0), with_rows),
    Part("SVMs: a fit for long texts", patched("evidence.fitting.per_parent.LONG_TOKENS", np.inf), long_texts),
    Part("Regression", patched("training.lexicon_fit.has_regression", lambda model: False), multi_path),
    Part("Name index", patched("training.lexicon_fit.indexes_names", lambda model: False), multi_path),
    Part(
        "The parent's match", patched("training.calibration.SPREADS", SPREADS._replace(parent_weight=1e-4)), multi_path
    ),
    Part("Token vectors: whitening", patched("training.static_vectors.WHITENING", 0.0), static),
    Part(
        "Token vectors: late words fade",
        patched("training.building.FADING", 0.0),
        lambda case: case.is_static and case.is_long,
    ),
]


def micro_f1(bench: Bench, told: str, part: AbstractContextManager[Any]) -> float:
    with part:
        return bench.score(bench.fit(told, RECIPE_OF_SETTING[told], seed=0), bench.test.texts)["micro_f1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--sets", help="their names (default: all that have validation rows)")
    parser.add_argument("--settings", default=",".join(RECIPE_OF_SETTING))
    parser.add_argument("--parts", default="", help="only those whose names match this regular expression")
    parser.add_argument("--rows", type=int, default=1500, help="score a sample of this many rows")
    parser.add_argument("--encoder")
    parser.add_argument("--cache", type=Path, default=Path("embeddings.sqlite"))
    arguments = parser.parse_args()
    quieten_transformers()
    cache_embeddings(arguments.cache)
    all_sets = sorted(file.parent.name for file in arguments.data.glob("*/validation.jsonl.gz"))
    losses: dict[str, dict[str, float]] = defaultdict(dict)
    for name in arguments.sets.split(",") if arguments.sets else all_sets:
        with TemporaryDirectory() as scratch:
            bench = Bench(arguments.data / name, "validation", arguments.rows, Path(scratch), arguments.encoder)
            is_multi_path = float(np.mean([len(own) > 1 for own in bench.test.labels])) > 0.1
            is_long = np.median([len(text.split()) for text in bench.test.texts]) > LONG_WORDS
            for told in arguments.settings.split(","):
                case = Case(told != "names", RECIPE_OF_SETTING[told] == "instant", is_multi_path, is_long)
                if is_multi_path and not case.is_static:
                    continue
                whole = micro_f1(bench, told, nullcontext())
                for part in (part for part in PARTS if part.applies(case) and re.search(arguments.parts, part.name)):
                    loss = losses[part.name][f"{name}, {told}"] = whole - micro_f1(bench, told, part.switched_off)
                    print(f"{name}, {told}: {part.name}: {loss:.2f}", flush=True)
    print("\n| Part | Runs | Mean loss | Largest loss |\n|---|---|---|---|")
    for part in PARTS:
        if own := losses[part.name]:
            worst = max(own, key=own.__getitem__)
            print(f"| {part.name} | {len(own)} | {np.mean(list(own.values())):.1f} | {own[worst]:.1f} ({worst}) |")


if __name__ == "__main__":
    main()
