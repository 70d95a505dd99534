"""Joins modules of this package into a few files that import only each other, as the Hub's remote code must.

Such modules import from each other only as `from package.module import name`, at their top. No two may give one name to
different public functions, classes or imports. A constant or a private name that is taken gets its module's behind it.
"""

import ast
import importlib.util
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

PACKAGES = ("constrained_generation", "modeling_hidec")
LINE_LENGTH = 120
NOTICE = '"""A part of the hidec package, joined from its modules so that it runs where that is not installed."""'

Origin = tuple[str, str]
"""A module, and a name in it."""


class _Module(NamedTuple):
    lines: list[str]
    summary: str
    imports: dict[str, Origin]
    """By the name that each binds. `import numpy as np` is `"np": ("", "numpy as np")`."""
    defined: list[str]
    first_line: int
    """Of what follows the imports, from 0."""
    places: list[tuple[int, int, str]]
    """The line and the byte at which each name stands that may be changed, the last first."""


def bundle(entries: Sequence[str], parts: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The source of each file, by its name. `parts` is as `CODE_PARTS`."""
    needed = _with_imports(entries)
    homes: dict[str, str] = {}
    for part, marks in parts.items():
        for module in _with_imports(own for own in needed if any(mark in own for mark in marks)):
            homes.setdefault(module, part)
    names = _unique_names(needed)

    sources = {}
    for part in parts:
        imports: dict[str, set[str]] = defaultdict(set)
        sections = []
        for module in (own for own in needed if homes[own] == part):
            for source, name in _read(module).imports.values():
                if source not in homes:
                    imports[source].add(name)
                elif homes[source] != part:
                    imports[f".{homes[source]}"].add(names[source, name])
            sections.append(_section(module, names))
        sources[f"{part}.py"] = "\n\n\n".join([f"{NOTICE}\n\n{_import_lines(imports)}", *sections]) + "\n"
    return sources


@cache
def _read(module: str) -> _Module:
    spec = importlib.util.find_spec(module)
    assert spec is not None and spec.origin is not None
    source = Path(spec.origin).read_text("utf-8")
    tree = ast.parse(source)
    lines = source.split("\n")
    imports = {}
    defined = []
    places = []
    first_line = tree.body[0].end_lineno
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            first_line = node.end_lineno
            for alias in node.names:
                imports[alias.asname or alias.name] = (getattr(node, "module", ""), ast.unparse(alias))
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.append(node.name)
            places.append((node.lineno - 1, lines[node.lineno - 1].index(f" {node.name}") + 1, node.name))
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            defined += [own.id for target in targets for own in ast.walk(target) if isinstance(own, ast.Name)]
    places += [(node.lineno - 1, node.col_offset, node.id) for node in ast.walk(tree) if isinstance(node, ast.Name)]
    places = sorted((place for place in places if _may_change(place[2])), reverse=True)
    return _Module(lines, ast.get_docstring(tree) or "", imports, defined, first_line or 0, places)


def _may_change(name: str) -> bool:
    """No parameter has such a name, and nothing outside the joined files asks for it."""
    return name.isupper() or name.startswith("_")


def _with_imports(modules: Iterable[str], found: list[str] | None = None) -> list[str]:
    """Each module comes after those of the package that it imports."""
    found = [] if found is None else found
    for module in modules:
        if module not in found and module.startswith(PACKAGES):
            _with_imports((source for source, _ in _read(module).imports.values()), found)
            found.append(module)
    return found


def _unique_names(modules: list[str]) -> dict[Origin, str]:
    """What each name is called in the joined files."""
    origins: dict[str, Origin] = {}
    for module in modules:
        own = _read(module)
        borrowed = {name: origin for name, origin in own.imports.items() if origin[0] not in modules}
        for name, origin in (borrowed | {name: (module, name) for name in own.defined}).items():
            if name in origins and name in own.defined and _may_change(name):
                suffix = f"_in_{module.rpartition('.')[2]}"
                name += suffix.upper() if name.isupper() else suffix
            if origins.setdefault(name, origin) != origin:
                raise NameError(f"{name} means both {origins[name]} and {origin}. Rename one of them.")
    return {origin: name for name, origin in origins.items()}


def _section(module: str, names: Mapping[Origin, str]) -> str:
    """A module's docstring as a heading, and what follows its imports."""
    own = _read(module)
    lines = own.lines.copy()
    for number, start, old in own.places:
        new = names.get(own.imports.get(old, (module, old)), old)
        if new != old:
            line = lines[number].encode()
            assert line.startswith(old.encode(), start), f"Rename {old} in {module}."
            lines[number] = (line[:start] + new.encode() + line[start + len(old) :]).decode()
    rule = "# " + "=" * (LINE_LENGTH - 2)
    heading = [f"# {line}".rstrip() for line in own.summary.splitlines()]
    return "\n".join([rule, *heading, rule, "", "\n".join(lines[own.first_line :]).strip()])


def _import_lines(imports: Mapping[str, set[str]]) -> str:
    """The standard library, other libraries, and then the other files."""
    statements = [(name.split()[0], f"import {name}") for name in sorted(imports.get("", ()))]
    for module in sorted(filter(None, imports)):
        listed = ", ".join(sorted(imports[module]))
        if len(f"from {module} import {listed}") > LINE_LENGTH:
            listed = f"(\n{textwrap.indent(textwrap.fill(listed, LINE_LENGTH - 4), '    ')}\n)"
        statements.append((module, f"from {module} import {listed}"))
    groups = defaultdict(list)
    for module, statement in statements:
        groups[module.startswith("."), module.partition(".")[0] not in sys.stdlib_module_names].append(statement)
    return "\n\n".join("\n".join(groups[key]) for key in sorted(groups))
