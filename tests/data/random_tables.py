"""Random labelled tables, written as help desks, shops, surveys, code indexes and data sets are exported.

The words are made up, and the headers are meaningless or in a language that hidec does not know.
"""

import csv
import io
import json
import random
from typing import NamedTuple

from input_files import write, write_workbook

from constrained_generation import Taxonomy

SYLLABLES = {
    "latin": [first + second for first in "bdfgklmnprstvz" for second in "aeiouäé"],
    "cyrillic": [first + second for first in "бвгдклмнпрст" for second in "аеиоуя"],
    "chinese": [chr(0x4E00 + 7 * number) for number in range(2500)],
}
STYLES = ["names", "names", "levels", "levels", "path", "codes", "coded names", "coded levels", "several"]
DATES = [
    *["2024-{m:02}-{d:02}", "{d:02}.{m:02}.2024 {d}:15", "{m}/{d}/24", "2024年{m}月{d}日"],
    *["{d:02}/Mar/24 9:{d:02} AM", "2024-{m:02}-{d:02}T10:{d:02}:00+01:00", "2024-{m:02}"],
]


class Sample(NamedTuple):
    file: object
    rows: list[tuple[str, list[str]]]
    """What reading should give: each labelled text, with its paths."""
    taxonomy: Taxonomy | None
    layout: str


class Language:
    def __init__(self, rng):
        self.rng = rng
        self.script = rng.choice(["latin", "latin", "latin", "cyrillic", "chinese"])
        self.space = "" if self.script == "chinese" else " "
        self._used = set()
        self.common = self.words(300)

    def word(self):
        length = 2 if self.script == "chinese" else self.rng.randint(2, 4)
        word = "".join(self.rng.choices(SYLLABLES[self.script], k=length))
        if word in self._used:
            return self.word()
        self._used.add(word)
        return word

    def words(self, count):
        return [self.word() for _ in range(count)]

    def name(self):
        return self.space.join(self.words(self.rng.choice([1, 1, 2]))).capitalize()

    def phrase(self, topic, length, share):
        """A `share` of its words are about the topic. The others are common ones, and a few are very common."""
        rng = self.rng
        common = rng.choices(self.common, [1 / rank for rank in range(2, 302)], k=length)
        return [rng.choice(topic) if rng.random() < share else word for word in common]


def random_sample(seed, folder):
    rng = random.Random(seed)
    language = Language(rng)
    count = rng.choice([60, 100, 200, 400])
    style = rng.choice(STYLES)
    leaves = _leaves(rng, language, rng.randint(2, 3) if "levels" in style or style == "path" else 1, count // 6)
    weights = [1 / (rank + 2) for rank in range(len(leaves))]
    labels = [rng.choices(leaves, weights) for _ in range(count)]
    if style == "several":
        labels = [list(dict.fromkeys(own + rng.choices(leaves, k=rng.choice([0, 0, 1, 2])))) for own in labels]
    if rng.random() < 0.3:
        labels.sort()

    text_columns = _texts(rng, language, labels)
    codes = _codes(rng, leaves)
    label_columns = _label_columns(rng, style, labels, codes)
    is_labelled = [rng.random() > share for share in [rng.choice([0, 0, 0.05, 0.3])] * count]
    label_columns = [[cell * kept for cell, kept in zip(cells, is_labelled, strict=True)] for cells in label_columns]

    others = [[_other_column(rng, language, count)] for _ in range(rng.choice([0, 1, 3, 5, 9]))]
    blocks = [text_columns, label_columns, *others]
    rng.shuffle(blocks)
    columns = [column for block in blocks for column in block]
    file, form = _written(rng, language, folder, columns)

    taxonomy = None
    if rng.random() < 0.3:
        paths = sorted(codes)
        parents = [[paths.index(path[:-1])] if path[:-1] else [] for path in paths]
        taxonomy = Taxonomy([codes[path] for path in paths], [path[-1] for path in paths], parents)
    rows = []
    for number in range(count):
        paths = [codes[path] if style == "codes" and not taxonomy else "/".join(path) for path in labels[number]]
        if is_labelled[number]:
            rows.append(("\n".join(column[number] for column in text_columns), sorted(paths)))
    return Sample(file, rows, taxonomy, f"{style}, {len(text_columns)} text, {form}, {count} rows, {language.script}")


def _leaves(rng, language, depth, most):
    paths = [()]
    for _ in range(depth):
        paths = [(*path, language.name()) for path in paths for _ in range(rng.randint(2, 3 if depth > 1 else most))]
    rng.shuffle(paths)
    return paths


def _codes(rng, leaves):
    """A code for each node."""
    start, joint = rng.choice([("1", ""), ("K ", ""), ("0", "."), ("C", "-")])
    codes = {}
    for path in sorted({leaf[:depth] for leaf in leaves for depth in range(1, len(leaf) + 1)}):
        number = 11 + sum(other[:-1] == path[:-1] for other in codes)
        codes[path] = f"{codes[path[:-1]]}{joint}{number}" if path[:-1] else f"{start}{number}"
    return codes


def _texts(rng, language, labels):
    """One column of short names or of messages, or a title and its text."""
    topics = {}
    for path in sorted({path for own in labels for path in own}):
        for depth in range(1, len(path) + 1):
            topics.setdefault(path[:depth], language.words(6))
    kind = rng.choice(["name", "message", "message", "titled"])
    share = rng.uniform(0.4, 0.7) if kind == "name" else rng.uniform(0.15, 0.4)
    titles, bodies = [], []
    for own in labels:
        topic = [word for path in own for depth in range(len(path)) for word in topics[path[: depth + 1]]]
        words = language.phrase(topic, rng.randint(3, 6) if kind == "name" else rng.randint(10, 40), share)
        titles.append(language.space.join(rng.sample(words[:10], 2) + rng.choices(topic)).capitalize())
        if kind != "name":
            words[rng.randrange(len(words) - 1)] += rng.choice([",", ",", ";", "'s", ' "x"', "."])
            words[-1] += rng.choice(".?!")
        bodies.append(language.space.join(words).capitalize())
    return [titles, bodies] if kind == "titled" else [bodies]


def _label_columns(rng, style, labels, codes):
    paths = [own[0] for own in labels]
    if style == "several":
        if rng.random() < 0.5:
            return [[own[at][0] if at < len(own) else "" for own in labels] for at in range(3)]
        joint = rng.choice([", ", "; ", "|"])
        return [[joint.join(path[0] for path in own) for own in labels]]
    if style == "path":
        joint = rng.choice([" > ", " > ", "/", "::"])
        return [[joint.join(path) for path in paths]]
    columns = []
    for depth in range(1, len(paths[0]) + 1):
        if "code" in style:
            columns.append([codes[path[:depth]] for path in paths])
        if style != "codes":
            columns.append([path[depth - 1] for path in paths])
    return columns


def _other_column(rng, language, count):
    """One of the columns that stand beside texts and labels, and say nothing about them."""
    date = rng.choice(DATES)
    states = language.words(rng.randint(2, 5))
    people = [f"{language.name()} {language.name()}" for _ in range(rng.choice([6, 25, count]))]
    yes_no = rng.choice([["0", "1"], ["TRUE", "FALSE"], ["yes", "no"], states[:2]])
    makers = [
        lambda row: str(row + 1),
        lambda row: f"T-{1000 + 3 * row}",
        lambda row: f"{rng.getrandbits(64):x}",
        lambda row: date.format(m=rng.randint(1, 12), d=rng.randint(1, 28)),
        lambda row: rng.choice(["4.99", "9.99", "12.50", "129.00", "24.90"]),
        lambda row: f"{rng.randint(1, 400)},{rng.choice([50, 99])} €",
        lambda row: str(rng.randint(1, 5)),
        lambda row: rng.choice(yes_no),
        lambda row: rng.choices(states, range(1, len(states) + 1))[0],
        lambda row: rng.choice(people),
        lambda row: f"user{rng.randrange(count)}@example.org",
        lambda row: f"https://example.org/items/{row}",
        lambda row: rng.choice(["10115", "20095", "50667", "80331", "99084"]),
        lambda row: states[0],
        lambda row: "",
        lambda row: language.space.join(language.words(3)) if rng.random() < 0.05 else "",
    ]
    return list(map(rng.choice(makers), range(count)))


def _written(rng, language, folder, columns):
    """(The file, a word on its form)"""
    numbered = rng.choice([None, None, "V{}", "Field {}"])
    header = [numbered.format(at + 1) if numbered else language.name() for at in range(len(columns))]
    rows = [list(row) for row in zip(*columns, strict=True)]
    form = rng.choice(["csv", "csv", "csv", "no header", "title", "repeated header", "apostrophes", "workbook", "json"])
    if form == "json":
        objects = [dict(zip(header, row, strict=True)) for row in rows]
        as_lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in objects)
        return write(folder, rng.choice([as_lines, json.dumps({"count": len(rows), language.word(): objects})])), form
    if form == "repeated header":
        rows.insert(50, header)
    title = [[language.name()], []] if form == "title" or (form == "workbook" and rng.random() < 0.5) else []
    rows = rows if form == "no header" else [*title, header, *rows]
    if form == "workbook":
        cover = [[language.name() + ":", language.name()] for _ in range(4)]
        return write_workbook(folder / "a.xlsx", **{language.name(): cover, language.name(): rows}), form
    text = io.StringIO(newline="")
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    quote = "'" if form == "apostrophes" else '"'
    csv.writer(text, delimiter=rng.choice(",,;\t|"), quotechar=quote, quoting=quoting).writerows(rows)
    return write(folder, text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))), form
