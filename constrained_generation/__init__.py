"""Taxonomies, and the constraints that hold a language model to one."""

from typing import TYPE_CHECKING

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.lazy import lazy_getattr

if TYPE_CHECKING:
    from constrained_generation.generation.classification import classify
    from constrained_generation.generation.processors import TaxonomyLogitsProcessor, prefix_allowed_tokens_fn
    from constrained_generation.grammars.other_engines import to_gbnf, to_json_schema
    from constrained_generation.labels.label_studio import to_label_studio

_MODULES = {
    "TaxonomyLogitsProcessor": ".generation.processors",
    "classify": ".generation.classification",
    "prefix_allowed_tokens_fn": ".generation.processors",
    "to_gbnf": ".grammars.other_engines",
    "to_json_schema": ".grammars.other_engines",
    "to_label_studio": ".labels.label_studio",
}
__all__ = [
    "HidecError",
    "Taxonomy",
    "TaxonomyLogitsProcessor",
    "classify",
    "prefix_allowed_tokens_fn",
    "to_gbnf",
    "to_json_schema",
    "to_label_studio",
]
__getattr__ = lazy_getattr(__name__, _MODULES)


def __dir__() -> list[str]:
    return sorted(__all__)
