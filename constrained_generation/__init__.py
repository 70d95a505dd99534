"""Taxonomies, and the constraints that hold a language model to one."""

from .errors import HidecError
from .taxonomy import Taxonomy

__all__ = ["HidecError", "Taxonomy"]
