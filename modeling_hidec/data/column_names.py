"""What the name of a column suggests about texts and labels. It only decides where the cells leave a choice."""

import re
from enum import Enum, auto
from functools import lru_cache, reduce

from constrained_generation.files.headers import key_of, level_of, words_of


class Role(Enum):
    TITLE = auto()
    BODY = auto()
    ANSWER = auto()
    """A text only where no other is: in a survey, but not beside a customer's question."""
    LABEL = auto()
    TAGS = auto()
    """Labels only where nothing else is named so."""
    KIND = auto()
    """A vague word, which may mean the labels or any other sorting of the rows."""
    CODE = auto()
    OTHER = auto()
    """Says who, where, how much or how far along, and not what a text is about."""


TEXT_KEYS = {"text", "texts", "token", "tokens", "doctoken"}
LABEL_KEYS = {"label", "labels", "doclabel"}
"""With these two sets, a file declares its columns."""

_WORDS = {
    Role.OTHER: """status state priority severity urgency brand vendor manufacturer merchant seller supplier
        author agent assignee reporter creator owner user customer requester company employer team assignment
        language lang locale split partition source channel version country city zip postal location address
        region gender currency price amount quantity qty total year quality confidence sku iban pred predicted
        suggested statut estado priorität priorité prioridad marke hersteller marque marca preis betrag prix
        precio статус бренд цена 状態 状态 金額 价格 品牌""",
    Role.LABEL: """label category categories cat class classes classification topic intent target theme genre
        sentiment emotion specialty taxonomy breadcrumb paths subjects kategorie kategorien warengruppe rubrik
        thema catégorie rubrique categoría categoria categorie kategoria kategori категория рубрика 分類 分类 类别 類別
        类目 カテゴリ カテゴリー 분류 카테고리""",
    Role.TAGS: "tag keywords",
    Role.KIND: "type kind reason area typ tipo тип 类型 種別",
    Role.CODE: "code isco soc naics nace icd unspsc código codice kod код コード 代码 编码 코드",
    Role.ANSWER: """answer response reply resolution solution antwort lösung réponse respuesta resposta risposta
        antwoord odpowiedź ответ 回答 回复 답변""",
    Role.TITLE: """title subject headline productname itemname payee titel betreff bezeichnung titre objet
        título titulo asunto assunto titolo oggetto onderwerp tytuł заголовок 件名 タイトル 标题 제목""",
    Role.BODY: """text token summary abstract description body bodyhtml content message document sentence review
        duties details question query narrative utterance instruction beschreibung nachricht frage texte texto
        descripción mensaje descrição descrizione omschrijving opis текст описание 本文 内容 描述 내용""",
}
_ROLES = {word + ending: role for ending in ("s", "") for role, words in _WORDS.items() for word in words.split()}
_COMPOUND = re.compile("|".join(f"{word}$" for word in _ROLES if len(word) > 7 or word > "\u2e80"))
"""German and Chinese join their words: `Hauptkategorie`, `商品分类`."""
_JOINED = {
    **{(Role.LABEL, last): Role.LABEL for last in (Role.TITLE, Role.BODY, Role.CODE, Role.KIND)},
    (Role.ANSWER, Role.BODY): Role.ANSWER,
    (Role.OTHER, Role.CODE): Role.OTHER,
    (Role.OTHER, Role.KIND): Role.OTHER,
    (Role.OTHER, Role.LABEL): Role.KIND,
}
"""Of two words the last decides, as in `Customer message`, but not in `Category title` or `Zip code`."""


@lru_cache(4096)
def role_of(column: str) -> Role | None:
    words = words_of(column.partition(" (column ")[0])
    key = "".join(words)
    if key in _ROLES:
        return _ROLES[key]
    if key in ("path", "subjecturis"):
        return Role.LABEL
    if roles := [role for word in words if (role := _ROLES.get(word) or _ROLES.get(word.removeprefix("sub")))]:
        return reduce(lambda first, last: _JOINED.get((first, last), last), roles)
    if compound := _COMPOUND.search(key.rstrip("0123456789")):
        return _ROLES[compound[0]]
    return Role.LABEL if level_of(column) else None


def is_plain_name(column: str) -> bool:
    """Whether the name is one known word, such as `Description` and unlike `SEO description`."""
    return key_of(column) in _ROLES


def is_column_name(cell: str) -> bool:
    """Whether the cell is unlikely to be anything but a header."""
    is_telling = is_plain_name(cell) and role_of(cell) not in (Role.OTHER, Role.KIND)
    return is_telling or key_of(cell) in ("id", "path", "subjecturis", *LABEL_KEYS, *TEXT_KEYS) or bool(level_of(cell))
