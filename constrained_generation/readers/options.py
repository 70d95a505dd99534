"""What a user may say about a taxonomy file. Each field is a keyword of `Taxonomy.from_file` and a flag."""

from dataclasses import dataclass

from constrained_generation.files.table import TableOptions
from constrained_generation.options import option, spelled_names

FORMS = ("paths", "outline", "edges", "levels", "columns", "table", "json", "yaml", "skos", "obo")
KEY_MEANINGS = ("names", "fields")
CODE_SCHEMES = ("dots", "prefix", "flat")
COLUMN_ROLES = ("id", "name", "parent", "code", "depth", "description", "synonyms", "children")
"""Each has an option that ends in `_column`."""


@dataclass(frozen=True)
class TaxonomyOptions(TableOptions):
    form: str | None = option(None, "the file's form; levels has no header, and columns a list under each", FORMS)
    language: str | None = option(None, "the language of the names, such as de, where the file has several")
    path_separator: str | None = option(None, "what stands between the names of a path, or none")
    id_column: str | None = option(None, "the column with the ids")
    name_column: str | None = option(None, "the column with the names; several, with commas between them, are levels")
    parent_column: str | None = option(None, "the column with each category's parent; A,B for several parents")
    code_column: str | None = option(None, "the column with the codes; several, with commas between them, are levels")
    depth_column: str | None = option(None, "the column with each row's level, or with indented names")
    description_column: str | None = option(None, "the column with the descriptions")
    synonyms_column: str | None = option(None, "the column with other names, separated by | or ;")
    children_column: str | None = option(None, "the column or key that lists the categories below; A,B for several")
    codes: str | None = option(None, "how codes imply parents: 1.12 under 1, under 1.1, or not", CODE_SCHEMES)
    keys: str | None = option(None, "whether the keys in JSON or YAML are categories' names or fields", KEY_MEANINGS)
    any_names: bool = option(False, "accept names that are URIs or markup, which mostly mean a misread file")

    @property
    def columns(self) -> list[str]:
        """Every text that the options may mean as a column's name."""
        return spelled_names(*(getattr(self, f"{role}_column") for role in COLUMN_ROLES))
