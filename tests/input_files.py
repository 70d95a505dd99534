"""Writes input files as people and programs save them. Imports no torch."""

import codecs
import gzip
import unicodedata
import warnings

import openpyxl

from constrained_generation import Taxonomy

SAVINGS = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "blank lines": lambda text: ("\n" + text + "\n  \n\n").encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def write(folder, content, name="file"):
    """By default the name has no ending, so only the content can tell the form."""
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def read_taxonomy(path, **options):
    """(The taxonomy, its warnings as one text)"""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return Taxonomy.from_file(path, **options), "\n".join(str(each.message) for each in caught)


def paths_of(taxonomy):
    return sorted("/".join(taxonomy.path(node)) for node in range(len(taxonomy)))
