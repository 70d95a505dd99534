"""Tables from rows of cells below a header: a sheet, or CSV and the like."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from constrained_generation.errors import HidecError
from constrained_generation.files.grid import IsKnown, Row, is_empty, split_header
from constrained_generation.files.headers import level_groups
from modeling_hidec.data.rows import Layout, Record, Table, TextForm


def sheet_table(name: str, rows: Iterator[Row], is_known: IsKnown, header: str | None) -> Table:
    grid = split_header(rows, is_known, name, "row", header)
    records = _records(name, "row", grid.columns, grid.rows, least_cells=0)
    return Table.of(
        name, records, grid.columns, from_spreadsheet=True, has_title=grid.has_title, layout=Layout("Excel sheet")
    )


def delimited_table(name: str, rows: Iterator[Row], is_known: IsKnown, header: str | None, form: TextForm) -> Table:
    grid = split_header(rows, is_known, name, "line", header)
    rows = grid.rows
    if len(grid.columns) > 1:  # A blank line is then no row, since an empty row would have delimiters.
        rows = ((number, cells) for number, cells in rows if cells)
    records = _records(name, "line", grid.columns, rows, _least_cells(grid.columns))
    return Table.of(
        name,
        records,
        grid.columns,
        form=form,
        from_spreadsheet=form.encoding != "utf-8",
        has_title=grid.has_title,
        layout=Layout("delimited table"),
    )


def _least_cells(columns: Sequence[str]) -> int:
    """How many cells a line must have. People leave out blank levels and unnamed columns at its end."""
    optional = {column for column in columns if column.startswith("(column")}
    for levels in level_groups(columns):
        optional.update(levels[1:])
    count = len(columns)
    while count > 1 and columns[count - 1] in optional:
        count -= 1
    return count


def _records(name: str, unit: str, columns: Sequence[str], rows: Iterable[Row], least_cells: int) -> Iterator[Record]:
    for number, cells in _without_blank_end(rows):
        if len(cells) < least_cells and not is_empty(cells):
            raise HidecError(
                f"{unit} {number}: the row has {len(cells)} of the header's {len(columns)} cells. "
                "Check its quotes and line breaks, and that the file is whole."
            )
        yield f"{name}, {unit} {number}", dict(zip_longest(columns, cells, fillvalue=""))


def _without_blank_end(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows, less those without cells that no other row follows."""
    pending_blanks = 0
    for number, cells in rows:
        if not cells:
            pending_blanks += 1
            continue
        for blank_number in range(number - pending_blanks, number):
            yield blank_number, []
        pending_blanks = 0
        yield number, cells
