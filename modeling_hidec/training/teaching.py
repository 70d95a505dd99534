"""Has a teacher model label unlabelled rows. They are trained on, and never validate or calibrate."""

import os

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.errors import HidecError
from constrained_generation.files.readings import without_flags
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.predictor import WINDOW, Predictor
from modeling_hidec.data.examples import read_unlabelled
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.sheet_columns import MODEL
from modeling_hidec.data.tables import Source
from modeling_hidec.progress import Progress
from modeling_hidec.storage.opening import Model, open_model
from modeling_hidec.training.inputs import Inputs, Labelled
from modeling_hidec.training.split import Tokenize, copy_groups, is_first_copy


def open_teacher(teacher: Model | None, unlabelled: Source | None, device: str | None) -> Predictor | None:
    if (teacher is None) != (unlabelled is None):
        raise HidecError("Give both --teacher MODEL and --unlabelled FILE, the texts that it will label.")
    if isinstance(teacher, str | os.PathLike):
        return open_model(teacher, device)
    return teacher


def taught_rows(teacher: Predictor, unlabelled: Source, taxonomy: Taxonomy, progress: Progress) -> Labelled:
    """A text to which the teacher gives no label is left out."""
    if teacher.taxonomy != taxonomy:
        raise HidecError("The teacher has another taxonomy. Leave out --taxonomy, or run `hidec update` on it.")
    with without_flags("Save the table alone, with a header that calls its texts text."):
        texts = read_unlabelled(unlabelled, TextOptions(), progress, teacher.config.text_columns)
    labels = []
    for part in progress.in_parts("Asking the teacher", texts, WINDOW):
        labels += [[taxonomy.index(answer["id"]) for answer in answers] for answers in teacher.predict(part)]
    is_useful = np.array([bool(nodes and text.strip()) for text, nodes in zip(texts, labels, strict=True)], bool)
    progress.say(f"The teacher labelled {is_useful.sum():,} of the {len(texts):,} unlabelled rows.")
    return Labelled(texts, labels, [MODEL] * len(texts)).where(is_useful)


def new_rows(taught: Labelled, inputs: Inputs, tokenize: Tokenize, progress: Progress) -> tuple[Labelled, Ints]:
    """The taught rows that copy no other row, and a group of its own for each."""
    if not taught.texts:
        return taught, np.zeros(0, np.int64)
    labelled = inputs.train.texts + inputs.validation.texts
    groups = copy_groups(labelled + taught.texts, tokenize)
    is_new = is_first_copy(groups)[len(labelled) :]
    if not is_new.all():
        progress.say(f"{np.count_nonzero(~is_new):,} rows of the teacher or of --known are copies, and teach nothing.")
    return taught.where(is_new), -1 - np.arange(is_new.sum())
