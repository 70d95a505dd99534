"""Training and prediction behind scikit-learn's interface."""

import os
from collections.abc import Iterator
from numbers import Real
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from constrained_generation.arrays import Floats
from constrained_generation.errors import HidecError
from constrained_generation.labels.path_text import split_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.known import with_known
from modeling_hidec.core.predictor import WINDOW
from modeling_hidec.core.table_cells import cell_text, plain_cell
from modeling_hidec.training.run import train


class HiDecClassifier(ClassifierMixin, BaseEstimator):
    """Gives each text one path.

    `X` holds texts, or rows of cells that are joined into texts. `y` holds labels such as `"A > B"`, or as in HiClass
    one column per level, with blanks where a path is shorter. Predictions are among the labels of `y`, in its form.

    Args:
        taxonomy: A `Taxonomy` or its file. By default the tree that the labels spell.
        options: More keywords of `train`, which also explains the other arguments.

    Attributes:
        classes_: The distinct labels, or rows of levels.
        model_: The trained model. Its `save_pretrained` writes a checkpoint.
    """

    def __init__(
        self,
        *,
        model: str | None = None,
        encoder: str | None = None,
        recipe: str | None = None,
        epochs: int | None = None,
        seed: int = 0,
        taxonomy: Taxonomy | str | os.PathLike[str] | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.encoder = encoder
        self.recipe = recipe
        self.epochs = epochs
        self.seed = seed
        self.taxonomy = taxonomy
        self.options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` says how much each row counts. A row with 0 is left out."""
        texts = _texts(X)
        labels = _labels(y)
        if len(texts) != len(labels):
            raise HidecError(f"X has {len(texts):,} texts, but y has {len(labels):,} labels.")
        self.classes_, row_classes = np.unique(labels, axis=0 if labels.ndim > 1 else None, return_inverse=True)
        paths = [_path(label) for label in self.classes_]
        cells = [[path] if path else [] for path in paths]
        rows = [{"text": text, "labels": cells[own]} for text, own in zip(texts, row_classes.ravel(), strict=True)]

        options = {"quiet": True, "blank_labels": "no-label", **self.get_params(deep=False)}
        options |= options.pop("options") or {}
        if sample_weight is not None:
            weights = np.asarray(sample_weight, float)
            if weights.shape != (len(rows),):
                raise HidecError(f"X has {len(rows):,} texts, but sample_weight has the shape {weights.shape}.")
            rows = [row | {"weight": weight} for row, weight in zip(rows, weights.tolist(), strict=True)]
            options["weight_column"] = "weight"
            # A class keeps its node even if all its rows are left out.
            options["taxonomy"] = options["taxonomy"] or Taxonomy.from_paths(sorted(filter(None, paths)))
        with TemporaryDirectory() as scratch:
            model = train(rows, os.path.join(scratch, "model"), single_path=True, **options)
        model.name_or_path = ""
        model.folder = None
        self.model_ = model
        self.nodes_ = np.array([(model.lookup.find_all([path]) or [model.taxonomy.root])[0] for path in paths])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A text with nothing readable gets a blank label. Among numbers it gets -1, or less if that is a class."""
        best = np.concatenate([np.where(window.any(1), window.argmax(1), -1) for window in self._probabilities(X)])
        nothing = np.full_like(
            self.classes_[:1], "" if self.classes_.dtype.kind == "U" else min(self.classes_.min(), 0) - 1
        )
        return np.concatenate([self.classes_, nothing])[best]

    def predict_proba(self, X: Any) -> Floats:
        """`[texts, classes]`. A class that the search did not reach has 0, as have all for a blank text."""
        return np.concatenate(list(self._probabilities(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the texts whose whole path is right."""
        pairs = zip(self.predict(X), _labels(y), strict=True)
        is_right = [_path(predicted) == _path(gold) for predicted, gold in pairs]
        return float(np.average(is_right, weights=sample_weight))

    def _probabilities(self, X: Any) -> Iterator[Floats]:
        check_is_fitted(self)
        model = self.model_
        texts = _texts(X)
        nodes, class_columns = np.unique(self.nodes_, return_inverse=True)
        for start in range(0, len(texts), WINDOW):
            window = texts[start : start + WINDOW]
            known = model.known_labels(window)
            known = known.where(np.isin(known.nodes, nodes))  # The name of an inner node is no class.
            paths = with_known(model.score_tokens(model.tokenize(window)), model.rule(), model.taxonomy, known)
            is_class = np.isin(paths.nodes, nodes)
            endings = np.full((paths.size, len(nodes)), np.finfo(float).tiny)
            places = (paths.rows[is_class], nodes.searchsorted(paths.nodes[is_class]))
            np.maximum.at(endings, places, paths.endings[is_class])
            endings = endings[:, class_columns]
            yield endings / endings.sum(1, keepdims=True) * paths.has_text[:, None]


def _texts(X: Any) -> list[str]:
    rows = np.asarray(X, object)
    if rows.ndim not in (1, 2) or not rows.size:
        raise HidecError(f"X should hold texts, but is {X!r:.60}.")
    cells = [[plain_cell(cell) for cell in row] for row in rows.reshape(len(rows), -1)]
    filled = [cell for row in cells for cell in row if cell is not None]
    if filled and not any(isinstance(cell, str) for cell in filled):
        raise HidecError("X should hold texts, not features. Leave out the vectorizer.")
    return ["\n".join(filter(None, map(cell_text, row))) for row in cells]


def _labels(y: Any) -> np.ndarray:
    """Numbers stay as they are. All else becomes text, and a missing cell a blank."""
    cells = np.asarray(y, object)
    if cells.ndim not in (1, 2) or any(isinstance(cell, list | tuple) for cell in cells.flat):
        raise HidecError("y should hold one label a text, or one column per level, with blanks in the shorter rows.")
    if all(isinstance(cell, int | np.integer) for cell in cells.flat):
        return cells.astype(np.int64)
    if all(isinstance(cell, Real) and np.isfinite(float(cell)) for cell in cells.flat):
        return cells.astype(np.float64)
    return np.array([cell_text(plain_cell(cell)) for cell in cells.flat], str).reshape(cells.shape)


def _path(label: Any) -> list[str]:
    names = [str(name) for name in label] if np.ndim(label) else split_path(str(label))
    return [name.strip() for name in names if name.strip()]
