"""One path a line: `A > B > C`."""

from ..errors import HidecError
from ..path_text import split_path
from ..taxonomy import Taxonomy


def read_path_lines(lines: list[tuple[int, str]]) -> Taxonomy:
    """`lines` holds (line number, text) for each line that is not blank."""
    paths = []
    for number, line in lines:
        paths.append(split_path(line))
        if not all(paths[-1]):
            raise HidecError(f"line {number} has an empty name: {line!r}. Write it as 'A > B > C'.")
    return Taxonomy.from_paths(paths)
