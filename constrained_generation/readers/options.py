"""What a user may say about a taxonomy file. Each field is a keyword of `Taxonomy.from_file` and a flag."""

from dataclasses import dataclass, fields
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.options import check_values, option, spelled_names

FORMS = ("paths", "outline", "edges", "levels", "table", "json", "yaml", "skos", "obo")
KEY_MEANINGS = ("names", "fields")
CODE_SCHEMES = ("dots", "prefix", "flat")


@dataclass(frozen=True)
class TaxonomyOptions:
    form: str | None = option(None, "the file's form; levels is one column per level without a header", FORMS)
    language: str | None = option(None, "the language of the names, such as de, where the file has several")
    encoding: str | None = option(None, "the text encoding, such as cp1252")
    sheet: str | None = option(None, "the sheet of an Excel workbook")
    delimiter: str | None = option(None, "the character between a table's cells, or tab")
    path_separator: str | None = option(None, "what stands between the names of a path, or none")
    header: str | None = option(None, "names for the columns of a table that has no header, as A,B,C")
    id_column: str | None = option(None, "the column with the ids")
    name_column: str | None = option(None, "the column with the names; several, with commas between them, are levels")
    parent_column: str | None = option(None, "the column with each node's parent; A,B for several parents")
    code_column: str | None = option(None, "the column with the codes")
    description_column: str | None = option(None, "the column with the descriptions")
    codes: str | None = option(None, "how codes imply parents: 1.12 under 1, under 1.1, or not", CODE_SCHEMES)
    keys: str | None = option(None, "whether the keys in JSON or YAML are nodes' names or fields", KEY_MEANINGS)
    any_names: bool = option(False, "accept names that are URIs or markup, which mostly mean a misread file")

    def __post_init__(self) -> None:
        check_values(self)

    @classmethod
    def from_keywords(cls, given: dict[str, Any]) -> "TaxonomyOptions":
        known = [spec.name for spec in fields(cls)]
        for name in given:
            if name not in known:
                raise HidecError(f"There is no option {name!r}. A taxonomy file takes {', '.join(known)}.")
        return cls(**given)

    @property
    def columns(self) -> list[str]:
        """Every text that the options may mean as a column's name."""
        return spelled_names(
            self.id_column,
            self.name_column,
            self.parent_column,
            self.code_column,
            self.description_column,
        )
