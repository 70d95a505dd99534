"""What the decoder and the closed-form evidence each earn: `python benchmarks/parts.py SET_FOLDER HIDEC FLAT`.

HIDEC and FLAT are single-path models from the same training, as `accuracy.py` keeps them. The flat model has no
evidence of its own, so the evidence is fitted on its tuned encoder, and the two probabilities of each label are
multiplied. Validation chooses the power of the flat model's.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from data_sets import read_split, taxonomy_of

from modeling_hidec import hierarchical_metrics, load, train
from modeling_hidec.core.calibration import Calibration

CANDIDATES = 20
UNLISTED = 1e-6
"""The probability of a label that is not among a model's candidates."""
POWERS = (0.1, 0.25, 0.5, 1.0)

Candidates = list[dict[str, float]]


def candidates(model: Any, texts: list[str]) -> Candidates:
    return [{answer["id"]: answer["score"] for answer in own} for own in model.predict(texts, top_k=CANDIDATES)]


def joined(flat: Candidates, evidence: Candidates, power: float) -> list[list[str]]:
    answers = []
    for first, second in zip(flat, evidence, strict=True):
        products = {id_: first.get(id_, UNLISTED) ** power * second.get(id_, UNLISTED) for id_ in first | second}
        answers.append([max(products, key=products.__getitem__)])
    return answers


def evidence_on(flat: Any, data: Path, folder: Path) -> Any:
    flat.encoder.save_pretrained(folder / "encoder")
    flat.tokenizer.save_pretrained(folder / "encoder")
    files: dict[str, Any] = {"validation": data / "validation.jsonl.gz", "taxonomy": taxonomy_of(data)}
    options: dict[str, Any] = {"encoder": str(folder / "encoder"), "recipe": "fast", "epochs": 0, "quiet": True}
    return train(data / "train.jsonl.gz", folder / "evidence", **files, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("hidec")
    parser.add_argument("flat", nargs="?", help="without it, only HiDEC is scored")
    arguments = parser.parse_args()
    validation = read_split(arguments.data, "validation")
    test = read_split(arguments.data, "test")
    hidec = load(arguments.hidec)

    def report(name: str, answers: list[list[str]]) -> None:
        scores = hierarchical_metrics(hidec.taxonomy, test.labels, answers)
        print(f"{name}: {scores['micro_f1']:.1f}/{scores['macro_f1']:.1f}", flush=True)

    def answers_of(model: Any) -> list[list[str]]:
        return [[answer["id"] for answer in own] for own in model.predict(test.texts)]

    hidec.set_lexicon(None)
    hidec.set_prototypes(None)
    hidec.set_calibration(Calibration())
    report("HiDEC alone", answers_of(hidec))
    if not arguments.flat:
        return
    flat = load(arguments.flat)
    report("Flat alone", answers_of(flat))
    with TemporaryDirectory() as folder:
        evidence = evidence_on(flat, arguments.data, Path(folder))
    pair = [candidates(model, validation.texts) for model in (flat, evidence)]

    def micro_f1(power: float) -> float:
        return hierarchical_metrics(hidec.taxonomy, validation.labels, joined(pair[0], pair[1], power))["micro_f1"]

    best = max(POWERS, key=micro_f1)
    report("Flat with the evidence", joined(candidates(flat, test.texts), candidates(evidence, test.texts), best))


if __name__ == "__main__":
    main()
