"""A quick model, a slow one and the pair: `python benchmarks/fallback.py QUICK SLOW SET_FOLDER`."""

import argparse
import time
from pathlib import Path
from typing import Any

from data_sets import read_split

from modeling_hidec import hierarchical_metrics
from modeling_hidec.storage.opening import open_model
from modeling_hidec.tasks.predict.fallback import SECOND, Fallback


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quick")
    parser.add_argument("slow")
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    test = read_split(arguments.data, "test")
    rows = [{"text": text} for text in test.texts]
    pair = Fallback.of(open_model(arguments.quick), open_model(arguments.slow), None, {})
    print(f"The fallback gets the rows below {pair.below}.")
    contenders: dict[str, Any] = {"quick": pair.quick, "slow": pair.slow, "pair": pair}
    for name, model in contenders.items():
        started = time.process_time()
        verdicts = model.assess(rows)
        speed = len(rows) / (time.process_time() - started)
        answers = [[answer["id"] for answer in verdict.answers] for verdict in verdicts]
        scores = hierarchical_metrics(pair.quick.taxonomy, test.labels, answers)
        sent = sum(verdict.source == SECOND for verdict in verdicts) / len(rows)
        print(
            f"{name}: micro-F1 {scores['micro_f1']:.1f}, {scores['exact_match']:.1f}% wholly right, "
            f"{speed:,.0f} texts a CPU-second, {sent:.0%} sent on"
        )


if __name__ == "__main__":
    main()
