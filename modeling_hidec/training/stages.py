"""Fits one model to some rows: the start, the network's steps, and the closed-form evidence."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from accelerate import Accelerator
from accelerate.utils import broadcast

from constrained_generation.arrays import Bools, Ints
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.evidence.fitting.prototypes import RowSums, fit_prototypes, with_rows
from modeling_hidec.evidence.prototypes import Prototypes
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.lexicon_fit import EarlierLexicon, add_lexicon
from modeling_hidec.training.loop import Loop, Record
from modeling_hidec.training.priors import fit_biases
from modeling_hidec.training.prototype_fit import sum_names, sum_rows, warm_start
from modeling_hidec.training.recipes import Plan
from modeling_hidec.training.workspace import Resumption


@dataclass(frozen=True)
class TrainingRows:
    with_names: Corpus
    """The rows, followed by any leaves' names that the network is trained on too."""
    groups: Ints
    """Each row's group of copies."""

    @property
    def corpus(self) -> Corpus:
        return self.with_names.first(len(self.groups))

    @property
    def names(self) -> int:
        return len(self.with_names) - len(self.groups)

    def where(self, keep: Bools, model: HierarchicalClassifier) -> Self:
        """Some of the rows, and all names, for another model."""
        with_names = self.with_names.where(np.append(keep, np.ones(self.names, bool)))
        return replace(self, with_names=with_names.for_model(model), groups=self.groups[keep])


class Earlier(NamedTuple):
    """What a model had besides its network, before its training was continued."""

    lexicon: EarlierLexicon | None
    prototypes: Prototypes | None
    calibration: Calibration

    @classmethod
    def take_from(cls, model: HierarchicalClassifier) -> Self:
        """The network trains alone, and with no calibration."""
        lexicon = model.lexicon
        shape = model.config.lexicon_shape
        earlier_lexicon = EarlierLexicon(lexicon, shape.rows) if lexicon and shape else None
        earlier = cls(earlier_lexicon, model.prototypes, model.calibration)
        model.set_lexicon(None)
        model.set_prototypes(None)
        model.set_calibration(Calibration(earlier.calibration.threshold))
        return earlier


@dataclass(frozen=True)
class Stages:
    """The same stages fit the finished model and, on small data, the models of the folds before it."""

    model: HierarchicalClassifier
    """The one to finish. It is as it was built until the folds are done."""
    plan: Plan
    earlier: Earlier
    continues: bool
    """Whether the network's weights come from a checkpoint with the same kind of paths."""
    tune: bool
    """Whether the threshold is chosen on held-out rows."""
    accelerator: Accelerator
    progress: Progress

    def run(self, rows: TrainingRows, validation: Corpus, epochs: int, resumption: Resumption) -> Record:
        """`validation` chooses the epoch. Only the main process's model gets the lexical channel."""
        model = rows.corpus.model
        prototypes = None
        if resumption.state is None:
            prototypes = self._initialise(rows.corpus)
        record = Record()
        if epochs:
            record = self._train_network(rows, validation, epochs, resumption)

        has_moved = record.step > 0 and not self.plan.frozen
        if model.config.uses_prototypes:
            if prototypes is None or has_moved:
                prototypes = self._prototypes(rows.corpus, has_moved)
            model.set_prototypes(prototypes)
        if model.config.reads_words and self.accelerator.is_main_process:
            add_lexicon(model, rows.corpus, rows.corpus.distinct_rows(rows.groups), self.progress, self.earlier.lexicon)
        return record

    def _initialise(self, corpus: Corpus) -> Prototypes | None:
        """Returns the prototypes of any warm start. A network that never took a step gets a new one."""
        model = corpus.model
        model.note_endings(corpus.labels, keep_earlier=self.continues)
        prototypes = None
        if self.plan.warm_start or (self.earlier.prototypes and not model.is_tuned):
            prototypes = self._prototypes(corpus, has_moved=False)
            warm_start(model, prototypes)
        fits_biases = not self.continues and (self.plan.warm_start or self.plan.recipe != "paper")
        if fits_biases and self.accelerator.is_main_process:
            fit_biases(model, corpus, self.plan.seed)
        broadcast(list(model.state_dict().values()))  # The distributed wrapper would skip the label tables.
        return prototypes

    def _train_network(self, rows: TrainingRows, validation: Corpus, epochs: int, resumption: Resumption) -> Record:
        plan = replace(self.plan, epochs=epochs)
        loop = Loop(rows.with_names, validation, plan, self.accelerator, self.progress, self.tune, rows.names)
        if resumption.state is not None:
            loop.restore(resumption.state)
        return loop.run(resumption, resumption.save_every)

    def _prototypes(self, corpus: Corpus, has_moved: bool) -> Prototypes:
        """`has_moved` says that steps have changed the encoder."""
        with self.accelerator.autocast():
            sums = sum_rows(corpus, self.accelerator, self.progress)
            if self.earlier.prototypes is not None:
                return with_rows(self.earlier.prototypes, sums)
            names = sum_names(corpus.model, self.accelerator, self.progress) if has_moved else self._first_names
        return fit_prototypes(corpus.model.taxonomy, names, sums)

    @cached_property
    def _first_names(self) -> RowSums:
        return sum_names(self.model, self.accelerator, self.progress)
