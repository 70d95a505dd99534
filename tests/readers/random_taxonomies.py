"""Writes a random tree in a random one of the layouts that offices and shops publish. All content is invented."""

import csv
import io
import random
from dataclasses import dataclass, field

from input_files import write_workbook

SYLLABLES = [
    ["ka", "lo", "mi", "ren", "tus", "bel", "dor", "an", "vi", "sha"],
    ["brü", "schen", "wäl", "ter", "gro", "lin", "hau", "é", "ço", "mar"],
    ["ка", "ло", "ми", "рен", "тус", "бел", "дор", "ви", "ша", "пр"],
    ["食", "品", "家", "具", "衣", "料", "玩", "機", "械", "農", "林", "業"],
]
HEADERS = [
    ["Feld", "Angabe", "Merkmal", "Wert", "Eintrag", "Posten", "Spalte", "Kennung", "Zusatz", "Rubrik", "Stelle"],
    ["Поле", "Значение", "Запись", "Признак", "Графа", "Пункт", "Строка", "Метка", "Часть", "Вид", "Род"],
    ["項目", "区分", "内容", "番号", "名称", "備考", "種別", "分類", "欄", "記号", "細目"],
    [f"var_{letter}{letter}" for letter in "abcdefghijk"],
    [f"Field {number}" for number in range(1, 12)],
]


@dataclass
class Node:
    name: str
    parent: "Node | None"
    position: int
    children: list["Node"] = field(default_factory=list)
    code: str = ""
    id: str = ""

    @property
    def route(self):
        return [*(self.parent.route if self.parent else []), self]

    @property
    def depth(self):
        return len(self.route)


class Case:
    """A tree, and the random choices of the person who wrote it down."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.syllables = self.random.choice(SYLLABLES)
        self.words = set()
        self.depth = self.random.choice([2, 2, 3, 3, 3, 4])
        self.layout = self.random.choice(LAYOUTS)
        is_ragged = self.layout in (parent_ids, name_levels, paths, depths) and self.chance(0.5)
        self.nodes = []
        self._grow(None, is_ragged)
        self.leaves = [node for node in self.nodes if not node.children]
        self.label = lambda node: node.name
        self.columns = self.layout(self)

    def chance(self, share):
        return self.random.random() < share

    def word(self):
        while (word := "".join(self.random.choices(self.syllables, k=self.random.randint(2, 4)))) in self.words:
            pass
        self.words.add(word)
        return word

    def name(self):
        joint = self.random.choice([" ", " ", " ", ", ", " & "])
        return joint.join(self.word() for _ in range(self.random.choice([1, 1, 2, 3]))).capitalize()

    def _grow(self, parent, is_ragged):
        is_first = parent is None or all(node.position == 1 for node in parent.route)
        count = self.random.randint(3, 6) if parent is None else self.random.randint(2 if is_first else 1, 4)
        for position in range(1, count + 1):
            node = Node(self.name(), parent, position)
            if parent and position == count > 2 and node.depth == self.depth and self.chance(0.3):
                node.name = "Other things"
            self.nodes.append(node)
            if parent:
                parent.children.append(node)
            ends_early = is_ragged and position > 1 and self.chance(0.25)
            if node.depth < self.depth and not ends_early:
                self._grow(node, is_ragged)

    def give_codes(self, *schemes):
        scheme = self.random.choice(schemes or list(SCHEMES))
        start = self.random.choice([0, 6, 9, 30])
        for node in self.nodes:
            top, *below = [each.position for each in node.route]
            node.code = SCHEMES[scheme](top, below, start, self.depth)
        return scheme

    def details(self, nodes):
        """Columns that say nothing about the tree."""
        makers = [
            lambda node: f"2021-{self.random.randint(1, 12):02}-{self.random.randint(1, 28):02}",
            lambda node: self.random.choice("01"),
            lambda node: self.random.choice(["kg", "piece", "litre"]),
            lambda node: f"{self.random.randint(1, 900)},{self.random.randint(10, 99)}",
            lambda node: " ".join(self.word() for _ in range(14)).capitalize() + ".",
            lambda node: self.name() if self.chance(0.15) else "",
            lambda node: str(self.random.randint(0, 40)),
        ]
        return [list(map(maker, nodes)) for maker in self.random.sample(makers, self.random.choice([0, 0, 1, 2]))]

    def expected(self):
        return sorted(tuple(map(self.label, node.route)) for node in self.nodes)


def _digits(numbers, width=1):
    return "".join(f"{number:0{width}}" for number in numbers)


SCHEMES = {
    "prefix": lambda top, below, start, depth: f"{start + top:02}{_digits(below)}",
    "pairs": lambda top, below, start, depth: f"{start + top:02}{_digits(below, 2)}",
    "dots": lambda top, below, start, depth: ".".join(map(str, [start + top, *below])),
    "one dot": lambda top, below, start, depth: f"{start + top:02}.{_digits(below)}".rstrip("."),
    "letter": lambda top, below, start, depth: chr(64 + top) + _digits(below, 2),
    "sections": lambda top, below, start, depth: (
        f"{top * 5 + below[0] - 5:02}{_digits(below[1:])}" if below else chr(64 + top)
    ),
    "padded": lambda top, below, start, depth: f"{top}{_digits(below)}".ljust(depth + 1, "0"),
    "padded pairs": lambda top, below, start, depth: f"{10 + start + top}{_digits(below, 2)}".ljust(2 * depth, "0"),
}


def code_list(case):
    scheme = case.give_codes()
    nodes = case.nodes
    codes = [node.code for node in nodes]
    if scheme in ("prefix", "pairs", "sections") and case.chance(0.3):
        codes = [code.lstrip("0") for code in codes]
    columns = [codes, [node.name for node in nodes]]
    if case.chance(0.2):
        columns.reverse()
    if case.chance(0.3):
        columns.insert(0, [str(node.depth) for node in nodes])
    if case.chance(0.2):
        columns.insert(0, [str(number) for number in range(1, len(nodes) + 1)])
    return columns + case.details(nodes)


def parent_ids(case):
    nodes = list(case.nodes)
    style = case.random.choice(["serial", "gaps", "large", "codes", "slugs"])
    if case.chance(0.5):
        nodes.sort(key=lambda node: node.depth)
    if style == "codes":
        case.give_codes()
    number = 0
    for node in nodes:
        number += 1 if style == "serial" else case.random.randint(1, 9)
        ids = {
            "large": str(case.random.randrange(10**7, 10**8)),
            "codes": node.code,
            "slugs": f"cat-{chr(97 + number % 26)}{'xyzw'}{number}",
        }
        node.id = ids.get(style, str(number))
    if case.chance(0.3):
        case.random.shuffle(nodes)
    top = case.random.choice(["", "", "0", "NULL", "-1"])
    columns = [[node.name for node in nodes], [node.parent.id if node.parent else top for node in nodes]]
    if case.chance(0.3):
        columns.append([str(node.position) for node in nodes])
    if case.chance(0.3):
        columns.append([str(node.depth) for node in nodes])
    case.random.shuffle(columns)
    return [[node.id for node in nodes], *columns, *case.details(nodes)]


def _by_level(case, nodes, cell, blank_repeats=False):
    """A column for each level. With `blank_repeats`, a node is written only in its first row."""
    seen = set()
    columns = [[] for _ in range(case.depth)]
    for node in nodes:
        for level, column in enumerate(columns):
            step = node.route[level] if level < node.depth else None
            column.append("" if step is None or (blank_repeats and id(step) in seen) else cell(step))
            seen.add(id(step))
    return columns


def name_levels(case):
    nodes = case.random.choice([case.nodes, case.leaves])
    columns = _by_level(case, nodes, lambda node: node.name, blank_repeats=case.chance(0.4))
    if case.chance(0.4):
        ids = [str(number) for number in case.random.sample(range(1000, 99999), len(nodes))]
        columns.insert(case.random.choice([0, len(columns)]), ids)
    return columns + case.details(nodes)


def code_and_name_per_level(case):
    case.give_codes()
    nodes = case.random.choice([case.nodes, case.leaves, case.leaves])
    blank_repeats = case.chance(0.4)
    codes = _by_level(case, nodes, lambda node: node.code, blank_repeats)
    names = _by_level(case, nodes, lambda node: node.name, blank_repeats)
    pairs = list(zip(codes, names, strict=True))
    if nodes is case.leaves and not blank_repeats and case.chance(0.3):
        pairs.reverse()
    order = case.random.choice([1, 1, -1])
    columns = [column for pair in pairs for column in pair[::order]]
    return (codes + names if case.chance(0.15) else columns) + case.details(nodes)


def staircase(case):
    case.give_codes()
    restarts = case.chance(0.2)
    style = case.random.choice(["blank", "blank", "repeat", "na", "zeros"])
    columns = _by_level(case, case.nodes, lambda node: str(node.position) if restarts else node.code, style == "blank")
    filling = {"na": "na", "zeros": "00"}.get(style, "")
    columns = [[cell or filling for cell in column] for column in columns]
    columns.insert(case.random.choice([0, len(columns), len(columns)]), [node.name for node in case.nodes])
    return columns + case.details(case.nodes)


def stepping_pairs(case):
    case.give_codes()
    columns = [[] for _ in range(case.depth + 1)]
    for node in case.nodes:
        cells = [""] * (node.depth - 1) + [node.code, node.name] + [""] * (case.depth - node.depth)
        for column, cell in zip(columns, cells, strict=True):
            column.append(cell)
    return columns + case.details(case.nodes)


def leaves_with_ancestor_codes(case):
    case.give_codes()
    case.label = lambda node: node.code if node.children else node.name
    columns = _by_level(case, case.leaves, lambda node: node.code)
    return [*columns, [node.name for node in case.leaves], *case.details(case.leaves)]


def paths(case):
    nodes = case.random.choice([case.nodes, case.leaves])
    separator = case.random.choice([" > ", " > ", "/", " / ", "|", ">", "::"])
    ids = [str(number) for number in case.random.sample(range(1000, 99999), len(nodes))]
    columns = [ids, [separator.join(step.name for step in node.route) for node in nodes]]
    if case.chance(0.4):
        columns.insert(case.random.choice([1, 2]), [node.name for node in nodes])
    return columns + case.details(nodes)


def depths(case):
    ids = [str(number) for number in case.random.sample(range(1000, 99999), len(case.nodes))]
    if case.depth > 2 and case.chance(0.5):
        columns = [ids, [str(node.depth) for node in case.nodes], [node.name for node in case.nodes]]
    else:
        indent = case.random.choice(["  ", "- ", "— "])
        columns = [ids, [indent * (node.depth - 1) + node.name for node in case.nodes]]
    return columns + case.details(case.nodes)


def flat_list(case):
    case.nodes = [Node(case.name(), None, position) for position in range(1, case.random.randint(8, 150))]
    numbers = sorted(
        case.random.sample(range(1, len(case.nodes) * case.random.choice([1, 1, 50]) + 3), len(case.nodes))
    )
    return [list(map(str, numbers)), [node.name for node in case.nodes], *case.details(case.nodes)]


LAYOUTS = [
    *[code_list, code_list, parent_ids, parent_ids, name_levels, name_levels, code_and_name_per_level],
    *[code_and_name_per_level, staircase, stepping_pairs, leaves_with_ancestor_codes, paths, depths, flat_list],
]


def write_case(case, folder):
    """The case's columns as a file, with whatever stands around a real table."""
    rows = [list(cells) for cells in zip(*case.columns, strict=True)]
    has_header = case.chance(0.85)
    names = case.random.choice(HEADERS)
    header = [names[index % len(names)] + "b" * (index // len(names)) for index in range(len(case.columns))]
    if case.chance(0.2):
        for _ in range(3):
            rows.insert(case.random.randrange(1, len(rows)), [""] * len(header))
    if has_header:
        if case.chance(0.1):
            rows.insert(case.random.randrange(3, len(rows)), header)
        rows.insert(0, header)
        if case.chance(0.3):
            rows[:0] = [[f"{case.name()} 2021"], [case.name()], []][case.random.choice([0, 1]) :]
    if case.chance(0.25):
        rows += [[], [f"{case.word().capitalize()}: {case.name()} {case.name()} {case.name()}"]][
            case.random.choice([0, 0, 1]) :
        ]

    if case.chance(0.2):
        cells = [[int(cell) if cell.isdecimal() and cell[0] != "0" else cell or None for cell in row] for row in rows]
        cover = {"Cover": [[case.name()], ["Edition", 2021], [case.name()]]} if case.chance(0.5) else {}
        return write_workbook(folder / "list.xlsx", **cover, Data=cells)
    text = io.StringIO()
    width = len(header) if case.chance(0.5) else 0
    quote = case.random.choice('""""\'')
    writer = csv.writer(text, delimiter=case.random.choice(",,;;\t"), quotechar=quote)
    writer.writerows(row + [""] * (width - len(row)) for row in rows)
    (folder / "list.csv").write_bytes(text.getvalue().encode(case.random.choice(["utf-8", "utf-8-sig", "utf-16"])))
    return folder / "list.csv"
