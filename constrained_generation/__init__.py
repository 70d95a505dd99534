"""Taxonomies, and the constraints that hold a language model to one."""

from typing import TYPE_CHECKING

from .errors import HidecError
from .lazy import lazy_getattr
from .taxonomy import Taxonomy

if TYPE_CHECKING:
    from .classification import classify
    from .processors import TaxonomyLogitsProcessor, prefix_allowed_tokens_fn

__all__ = ["HidecError", "Taxonomy", "TaxonomyLogitsProcessor", "classify", "prefix_allowed_tokens_fn"]
__getattr__ = lazy_getattr(
    __name__,
    {
        "TaxonomyLogitsProcessor": ".processors",
        "classify": ".classification",
        "prefix_allowed_tokens_fn": ".processors",
    },
)
