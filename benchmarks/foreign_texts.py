"""How well a model notices out-of-scope texts: `python benchmarks/foreign_texts.py MODEL SET_FOLDER`.

The folder has the splits `test` and `oos_test`, as clinc150 does.
"""

import argparse
from pathlib import Path

import numpy as np
from data_sets import read_split
from sklearn.metrics import roc_auc_score

from modeling_hidec import load

FLAGGED = 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    model = load(arguments.model)
    ordinary = read_split(arguments.data, arguments.split).texts
    foreign = read_split(arguments.data, f"oos_{arguments.split}").texts
    verdicts = model.assess(ordinary + foreign)
    is_ordinary = np.arange(len(verdicts)) < len(ordinary)
    familiarity = np.array([verdict.familiarity for verdict in verdicts])
    is_flagged = np.array([verdict.is_foreign for verdict in verdicts])

    caught = familiarity[~is_ordinary] < np.quantile(familiarity[is_ordinary], FLAGGED)
    print(f"AUROC {roc_auc_score(is_ordinary, familiarity):.4f}")
    print(f"Flagging {FLAGGED:.0%} of the ordinary rows catches {caught.mean():.1%} of the foreign ones")
    print(
        f"The checkpoint's own threshold flags {is_flagged[is_ordinary].mean():.1%} "
        f"and catches {is_flagged[~is_ordinary].mean():.1%}"
    )


if __name__ == "__main__":
    main()
