"""What every model type's config holds: the taxonomy, the decision settings and the format version."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from transformers import PreTrainedConfig
from transformers.utils import cached_file

from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import default_beam
from modeling_hidec.evidence.lexicon import LexiconShape
from modeling_hidec.manifest.code import ENTRY_MODULE, TASK, write_checkpoint_code
from modeling_hidec.manifest.parts import CONFIG_FILE, TAXONOMY_FILE, VERSIONS, check_version
from modeling_hidec.manifest.settings import check_settings

MOST_SAVED_NAMES = 1000
"""`config.json` holds `id2label` for a taxonomy of up to this many nodes. A larger one is named when it is asked."""


class NodeNames:
    """Never changed, so the copies of a config share it."""

    def __init__(self, names: list[str]) -> None:
        self.by_node = dict(enumerate(names))
        self.by_name = {name: node for node, name in self.by_node.items()}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class HierarchicalConfig(PreTrainedConfig):
    """Settings that all model types share.

    Args:
        taxonomy: The labels. Saved beside `config.json`, in a file of its own.
        single_path: Each text has at most one label, so outcomes exclude each other.
        threshold: The lowest score of an answer on multi-path data.
        beam_size: How many paths the search keeps per text and level. By default 4, or on multi-path data 16
            and all that reach the threshold.
        max_tokens: The encoder reads this many tokens of a text.
        text_columns: The columns that training read its texts from. Prediction reads the same ones.
        logit_scale: The factor on the network's logits in prediction. Calibration fits it.
        lexical_tokens: The TF-IDF model reads this many tokens of a text. With 0 there is no such model.
        lexical_size: The stored form of `lexicon_shape`.
        lexical_fading: How much less a word counts that first occurs late in a text. With 0, no less.
        lexical_matches: So many of the labels that match a text best count for their ancestors.
        lexical_pair_texts: At least this many training texts held each token pair that it stores.
        lexical_weight: The factor on its linear scores. Calibration fits this and the next three.
        name_weight: The factor on the best match at or below a child.
        parent_weight: The factor on the best match at or below the child's parent.
        child_bias: Added to every child's logit in prediction.
        uses_prototypes: Training fits a prototype for each node.
        has_prototypes: The weights include them.
        unlabelled_texts: How many texts without labels `init` adapted them to.
        table_shapes: The type and the shape of each array in each group of the model's `tables`.
        has_all_digests: These hold a digest of every text that it has learnt from.
        has_abbreviations: They hold a user's abbreviations.
        nearest_prototypes: How many of the prototypes nearest to a text count for it.
        matches_letters: A node is also nearer if the text is spelt like its name or a synonym.
        embeds_synonyms: The prototypes hold all `label_entries`, and not just each name with its description.
        mass_weight: The factor on the logarithm of a candidate's share of their mass.
        calibration: With the threshold and the six weights, the stored form of the model's `calibration`.
    """

    auto_classes: ClassVar[dict[str, str]] = {}
    """The model class that each Auto class loads."""
    scores_every_node: ClassVar[bool] = False

    format_version: int = VERSIONS[CONFIG_FILE]
    single_path: bool = False
    threshold: float = 0.5
    beam_size: int | None = None
    max_tokens: int = 256
    text_columns: list[str] | None = None
    logit_scale: float = 1.0
    lexical_tokens: int = 0
    lexical_size: list[int] | None = None
    lexical_fading: float = 0.0
    lexical_matches: int = 64
    lexical_pair_texts: int = 1
    lexical_weight: float = 0.0
    name_weight: float = 0.0
    parent_weight: float = 0.0
    child_bias: float = 0.0
    uses_prototypes: bool = False
    has_prototypes: bool = False
    unlabelled_texts: int = 0
    table_shapes: dict[str, Any] | None = None
    has_all_digests: bool = False
    has_abbreviations: bool = False
    nearest_prototypes: int = 64
    matches_letters: bool = False
    embeds_synonyms: bool = False
    mass_weight: float = 0.0
    calibration: dict[str, Any] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        check_version(CONFIG_FILE, self.format_version)
        self.format_version = VERSIONS[CONFIG_FILE]
        check_settings(vars(self), "the config")
        kwargs.pop("digests", None)  # They describe one folder's files, and saving makes new ones.
        taxonomy = kwargs.pop("taxonomy", None)
        saved_names = self.__dict__.pop("_saved_names", None) or {}
        self._taxonomy: Taxonomy | None = None
        self._names: NodeNames | None = NodeNames([])  # The base class reads them, which must not fetch the taxonomy.
        super().__post_init__(**kwargs)
        self._taxonomy = taxonomy
        self._names = None
        if taxonomy is None and saved_names.get("0", "LABEL_0") != "LABEL_0":
            self._names = NodeNames([saved_names[str(node)] for node in range(len(saved_names))])

    @property
    def id2label(self) -> dict[int, str]:
        """Each node's path, as `A > B`. This and `label2id` follow the taxonomy, whatever is assigned to them."""
        return self._node_names().by_node

    @id2label.setter
    def id2label(self, names: dict[str, str] | None) -> None:
        if "_names" not in vars(self):  # The config is being built, perhaps from `config.json`.
            self._saved_names = names

    @property
    def label2id(self) -> dict[str, int]:
        return self._node_names().by_name

    @label2id.setter
    def label2id(self, nodes: dict[str, int] | None) -> None:
        pass

    def _node_names(self) -> NodeNames:
        if self._names is None:
            if not self.has_taxonomy and not self.name_or_path:
                return NodeNames([])
            taxonomy = self._taxonomy or self._read_taxonomy(self.name_or_path)
            self._names = NodeNames([join_path(taxonomy.path(node)) for node in range(len(taxonomy))])
        return self._names

    @classmethod
    def check_names(cls, settings: Mapping[str, Any]) -> None:
        """A config would keep a misspelt setting without a word."""
        if unknown := settings.keys() - cls.__dataclass_fields__.keys():
            raise HidecError(f"{cls.__name__} has no setting {min(unknown)!r}.")

    @classmethod
    def room_for(cls, taxonomy: Taxonomy, gold: NodeSets, single_path: bool) -> dict[str, int]:
        """The settings with which the search can find the largest row of `gold`, which includes the ancestors."""
        raise NotImplementedError

    @property
    def beam(self) -> int:
        return self.beam_size or default_beam(self.single_path)

    @property
    def read_tokens(self) -> int:
        """How many tokens of a text reach any part of the model."""
        return self.tokens_read_beside(self.max_tokens)

    def tokens_read_beside(self, encoder_tokens: int) -> int:
        """`read_tokens`, if the encoder reads this many."""
        return max(encoder_tokens, self.lexical_tokens) if self.reads_words else encoder_tokens

    @property
    def lexicon_shape(self) -> LexiconShape | None:
        return LexiconShape(*self.lexical_size) if self.lexical_size else None

    def move_to(self, taxonomy: Taxonomy) -> None:
        """Describe the same network for another taxonomy, before it has any closed-form evidence."""
        self._taxonomy = taxonomy
        self._names = None
        self.lexical_size = None
        self.has_prototypes = False

    @property
    def has_bigru(self) -> bool:
        return False

    @property
    def is_static(self) -> bool:
        """Whether the encoder only looks up a vector for each token."""
        return False

    @property
    def follows_paper(self) -> bool:
        """Whether it decides by its paper's fixed rule, so that nothing is tuned."""
        return False

    @property
    def fits_score_weights(self) -> bool:
        """Whether calibration weighs the network against the lexical channel."""
        return self.decides_one_path

    @property
    def reads_words(self) -> bool:
        """Whether training gives the model a lexical channel."""
        return False

    @property
    def implies_ancestors(self) -> bool:
        """Whether answers are whole paths."""
        return True

    @property
    def decides_one_path(self) -> bool:
        return self.single_path and self.implies_ancestors

    @property
    def has_taxonomy(self) -> bool:
        return self._taxonomy is not None

    @property
    def taxonomy(self) -> Taxonomy:
        return self.load_taxonomy(self.name_or_path)

    def load_taxonomy(self, checkpoint: str | os.PathLike[str], **hub_options: Any) -> Taxonomy:
        """The taxonomy, fetched from a folder or a Hub repository unless the config has it already."""
        if self._taxonomy is None:
            self._taxonomy = self._read_taxonomy(checkpoint, **hub_options)
            self._names = None
        return self._taxonomy

    def _read_taxonomy(self, checkpoint: str | os.PathLike[str], **hub_options: Any) -> Taxonomy:
        if not checkpoint:
            raise HidecError(f"The config has no taxonomy. Build it as {type(self).__name__}(taxonomy=...).")
        file = Path(cached_file(checkpoint, TAXONOMY_FILE, **hub_options))
        try:
            return Taxonomy.from_dict(json.loads(file.read_text("utf-8")))
        except ValueError as error:
            raise HidecError(f"Cannot read {TAXONOMY_FILE} of {checkpoint}: {error}") from error

    def to_dict(self) -> dict[str, Any]:
        derived = ("_taxonomy", "_names", "problem_type")
        values = {key: value for key, value in super().to_dict().items() if key not in derived}
        if self._taxonomy is not None and len(self._taxonomy) <= MOST_SAVED_NAMES:
            values["id2label"] = dict(self.id2label)
        return values

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Nothing to do: `save_pretrained` always writes the code, and more of it than the stock save would."""

    def save_pretrained(self, save_directory: str | os.PathLike[str], push_to_hub: bool = False, **kwargs: Any) -> None:
        """Save the config, the taxonomy and the code that runs the model where this package is not installed."""
        folder = Path(save_directory)
        folder.mkdir(parents=True, exist_ok=True)
        self.taxonomy.save(folder / TAXONOMY_FILE)
        write_checkpoint_code(folder, self.model_type)
        classes = {"AutoConfig": type(self).__name__, **self.auto_classes}
        self.auto_map = {auto: f"{ENTRY_MODULE}.{name}" for auto, name in classes.items()}
        pipeline = f"{ENTRY_MODULE}.HierarchicalClassificationPipeline"
        self.custom_pipelines = {TASK: {"impl": pipeline, "pt": ["AutoModel"], "type": "text"}}
        if push_to_hub:
            kwargs["private"] = kwargs.get("private") is not False
        super().save_pretrained(os.fspath(folder), push_to_hub=push_to_hub, **kwargs)

    def push_to_hub(self, repo_id: str, *, private: bool | None = None, **options: Any) -> str:
        """A new repository is private unless `private=False`."""
        return super().push_to_hub(repo_id, private=private is not False, **options)
