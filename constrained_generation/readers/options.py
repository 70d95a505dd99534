"""What a user may say about a taxonomy file. Each field is a keyword of `Taxonomy.from_file` and a flag."""

from dataclasses import dataclass, field, fields
from typing import Any

from constrained_generation.errors import HidecError

FORMS = ("paths", "outline", "edges", "levels", "table", "json", "yaml", "skos", "obo")


def _option(help: str, choices: tuple[str, ...] | None = None) -> Any:
    return field(default=None, metadata={"help": help, "choices": choices})


@dataclass(frozen=True)
class TaxonomyOptions:
    form: str | None = _option("the file's form; levels is one column per level without a header", FORMS)
    language: str | None = _option("the language of the names, such as de, where the file has several")
    encoding: str | None = _option("the text encoding, such as cp1252")
    sheet: str | None = _option("the sheet of an Excel workbook")
    delimiter: str | None = _option("the character between a table's cells, or tab")
    path_separator: str | None = _option("what stands between the names of a path, or none")
    id_column: str | None = _option("the column with the ids")
    name_column: str | None = _option("the column with the names; several, with commas between them, are levels")
    parent_column: str | None = _option("the column that refers to each node's parent")
    code_column: str | None = _option("the column with the codes")
    description_column: str | None = _option("the column with the descriptions")
    codes: str | None = _option("how codes imply parents: 1.12 under 1, under 1.1, or not", ("dots", "prefix", "flat"))

    @classmethod
    def from_keywords(cls, given: dict[str, Any]) -> "TaxonomyOptions":
        choices = {spec.name: spec.metadata["choices"] for spec in fields(cls)}
        for name, value in given.items():
            if name not in choices:
                raise HidecError(f"There is no option {name!r}. A taxonomy file takes {', '.join(choices)}.")
            if value is not None and choices[name] and value not in choices[name]:
                raise HidecError(f"--{name} must be one of {', '.join(choices[name])}, not {value!r}.")
        return cls(**given)

    @property
    def columns(self) -> list[str]:
        named = (self.id_column, self.name_column, self.parent_column, self.code_column, self.description_column)
        return [name for names in named if names for name in (names, *names.split(","))]
