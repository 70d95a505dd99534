"""Has a language model behind an OpenAI-compatible API choose from each text's shortlist."""

import hashlib
import json
import os
import sys
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from tqdm import tqdm

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.generation.reply_journal import ReplyJournal, open_journal
from constrained_generation.generation.shortlists import SHORTLIST_SIZE, Menu, Shortlist, list_of_texts, menus_of
from constrained_generation.grammars.other_engines import object_schema
from constrained_generation.labels.lookup import fold
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy

KEY_VARIABLE = "OPENAI_API_KEY"
TEXT_CHARACTERS = 8000
RETRIES = 6
TIMEOUT_SECONDS = 300
REFUSALS = (400, 413, 422)
"""The statuses with which a server turns down one text, as for its length or its content."""
ONE_LABEL = (
    "Which category does the text belong to?\n\nOptions:\n{options}\n\nText:\n{text}\n\n"
    'Reply in JSON as {"label": "..."}, with one option\'s name and without its notes.'
)
SEVERAL_LABELS = (
    "Which categories does the text belong to?\n\nOptions:\n{options}\n\nText:\n{text}\n\n"
    'Reply in JSON as {"labels": ["..."]}, with the options\' names and without their notes.'
)


class Question(NamedTuple):
    prompt: str
    schema: dict[str, Any]


def ask_chat_api(
    taxonomy: Taxonomy,
    texts: Iterable[str],
    *,
    shortlist: Shortlist,
    url: str,
    model: str,
    journal: str | os.PathLike[str],
    several: bool = False,
    shortlist_size: int = SHORTLIST_SIZE,
    leaves_only: bool = True,
    concurrency: int = 4,
) -> list[list[str] | None]:
    """The ids that the model chose for each text: none for "None of these", and `None` if it gave no valid reply.

    Before anything is sent, a line on standard error says how many texts go where.

    Args:
        shortlist: As for `classify`.
        url: The API's address, which mostly ends in `/v1`. It gets the key in `OPENAI_API_KEY`, if that is set.
        model: The model's name there.
        journal: A file that keeps the replies. A question that is answered there is not sent again.
        several: A text may have several labels.
        concurrency: How many questions are under way at once. A kill loses the replies to these.
    """
    if concurrency < 1:
        raise HidecError(f"concurrency must be 1 or more, not {concurrency}.")
    texts = list_of_texts(texts)
    with _Api(url, model) as api, open_journal(journal) as kept:
        menus = menus_of(taxonomy, texts, shortlist, shortlist_size, leaves_only)
        digests = {}
        unanswered = {}
        for row, (text, menu) in enumerate(zip(texts, menus, strict=True)):
            if text.strip():
                question = _question(text, menu, several)
                digests[row] = hashlib.sha256(json.dumps([model, question]).encode()).hexdigest()
                if digests[row] not in kept.replies:
                    unanswered[digests[row]] = question
        answered = sum(digest in kept.replies for digest in digests.values())
        earlier = f" {answered:,} more are answered in {journal}." if answered else ""
        print(f"Sending {len(unanswered):,} texts to {model} at {api.address}.{earlier}", file=sys.stderr, flush=True)
        refusals = _ask_all(api, unanswered, kept, concurrency)

    replies = {row: kept.replies[digest] for row, digest in digests.items() if digest in kept.replies}
    if refusals and not replies:
        raise HidecError(f"{api.address} refused every text: {refusals[0]}")
    if refusals:
        warnings.warn(f"{api.address} refused {len(refusals):,} texts, which stay blank: {refusals[0]}", stacklevel=2)
    choices = {row: _chosen_ids(taxonomy, menus[row], reply, several) for row, reply in replies.items()}
    if invalid := sum(ids is None for ids in choices.values()):
        warnings.warn(f"{invalid:,} replies are not from their shortlists, and stay blank.", stacklevel=2)
    return [choices.get(row) for row in range(len(texts))]


class _RefusedError(Exception):
    """The server turned down one question. It may take others."""


class _Api:
    """The official client, which repeats a request after a time-out, a rate limit or a server's failure."""

    def __init__(self, url: str, model: str) -> None:
        self.address = _address_to_show(url)
        self._model = model
        self._openai = import_extra("openai", "llm")
        key = os.environ.get(KEY_VARIABLE) or "none"  # The client wants one even for a server that does not.
        self._client = self._openai.OpenAI(base_url=url, api_key=key, max_retries=RETRIES, timeout=TIMEOUT_SECONDS)
        self._unsupported: set[str] = set()

    def __enter__(self) -> "_Api":
        return self

    def __exit__(self, *details: object) -> None:
        self._client.close()

    def reply_to(self, question: Question) -> str:
        """Some servers take no schema, and some models no temperature. A setting that a refusal names is dropped."""
        schema = {"name": "choice", "strict": True, "schema": question.schema}
        settings = {"temperature": 0, "response_format": {"type": "json_schema", "json_schema": schema}}
        while True:
            settings = {name: value for name, value in settings.items() if name not in self._unsupported}
            try:
                return self._complete(question.prompt, settings)
            except _RefusedError as refusal:
                named = {name for name in settings if name in str(refusal)}
                if not named:
                    raise
                self._unsupported |= named

    def _complete(self, prompt: str, settings: dict[str, Any]) -> str:
        messages = [{"role": "user", "content": prompt}]
        try:
            completion = self._client.chat.completions.create(model=self._model, messages=messages, **settings)
        except self._openai.APIStatusError as error:
            cause = f"{error.message:.300}"
            if error.status_code in REFUSALS:
                raise _RefusedError(cause) from error
            raise HidecError(
                f"{self.address} answered {error.status_code}: {cause}. Check the address, the model's name and "
                f"{KEY_VARIABLE}. The replies so far are kept."
            ) from error
        except self._openai.APIError as error:
            cause = str(error.__cause__ or error)
            raise HidecError(f"Cannot reach {self.address}: {cause}. The replies so far are kept.") from error
        if not getattr(completion, "choices", None):
            raise HidecError(f"{self.address} gave no chat completion. The address of such an API mostly ends in /v1.")
        return completion.choices[0].message.content or ""


def _address_to_show(url: str) -> str:
    """Without any password or query. An empty address must not pass, as the client would use its own default."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise HidecError("The language model's address must be a URL that starts with http:// or https://.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _question(text: str, menu: Menu, several: bool) -> Question:
    text = text[:TEXT_CHARACTERS].encode(errors="replace").decode()  # Half a surrogate pair cannot be sent.
    choice = {"type": "string", "enum": list(menu.nodes)}
    if several:
        return Question(menu.fill(SEVERAL_LABELS, text), object_schema("labels", {"type": "array", "items": choice}))
    return Question(menu.fill(ONE_LABEL, text), object_schema("label", choice))


def _ask_all(api: _Api, questions: dict[str, Question], journal: ReplyJournal, concurrency: int) -> list[str]:
    """Returns the refusals. After an error or Ctrl-C, the replies under way are still kept."""

    def ask(digest: str) -> None:
        journal.add(digest, api.reply_to(questions[digest]))

    refusals = []
    pool = ThreadPoolExecutor(concurrency)
    try:
        futures = [pool.submit(ask, digest) for digest in questions]
        for future in tqdm(as_completed(futures), "Asking", len(futures), leave=False, unit="text", disable=None):
            try:
                future.result()
            except _RefusedError as refusal:
                refusals.append(str(refusal))
    finally:
        pool.shutdown(cancel_futures=True)
    return refusals


def _chosen_ids(taxonomy: Taxonomy, menu: Menu, reply: str, several: bool) -> list[str] | None:
    """`None` unless every name in the reply is on the menu. Case and spacing do not count."""
    by_name = {fold(join_path([answer])): node for answer, node in menu.nodes.items()}
    by_name |= {fold(answer): node for answer, node in menu.nodes.items()}
    names = _names_in(reply)
    if not several and len(names) != 1:
        return None
    if not all(isinstance(name, str) and fold(name) in by_name for name in names):
        return None
    nodes = dict.fromkeys(by_name[fold(name)] for name in names)
    return [taxonomy.ids[node] for node in nodes if node is not None]


def _names_in(reply: str) -> list[Any]:
    """A server that ignores the schema may put the JSON between fences, or give the bare name."""
    try:
        [value] = json.loads(reply[reply.index("{") : reply.rindex("}") + 1]).values()
    except ValueError:
        return [reply]
    return value if isinstance(value, list) else [value]
