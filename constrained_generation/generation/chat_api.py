"""Has a language model behind an OpenAI-compatible API choose from each text's shortlist."""

import hashlib
import json
import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, urlsplit

from tqdm import tqdm

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.generation.shortlists import (
    NONE_OF_THESE,
    SHORTLIST_SIZE,
    Menu,
    Shortlist,
    list_of_texts,
    menus_of,
    without_quotes,
)
from constrained_generation.grammars.other_engines import object_schema
from constrained_generation.journal import Journal
from constrained_generation.labels.lookup import fold
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy

OPENAI_HOST = "api.openai.com"
TEXT_BYTES = 8000
"""A token has about three bytes or more in most scripts, so a question fits a context of 4,096 tokens."""
REPLY_TOKENS = 2048
"""A model that reasons spends most of these before it answers."""
RETRIES = 6
TIMEOUT_SECONDS = 300
REFUSALS = (400, 413, 422)
"""The statuses with which a server turns down one text, as for its length or its content."""
RATE_LIMIT = 429
UNFINISHED = ("length", "model_length", "content_filter", "abort", "error")
"""The values of `finish_reason` for a reply that was broken off. Servers have many words for a whole one."""
SETTING_TRIALS = 3
"""A setting is given up once it was refused for this many texts, and accepted for none."""

# The options come last, because Ollama drops the beginning of a prompt that is too long.
ONE_LABEL = (
    "Text:\n{text}\n\nWhich category does the text belong to?\n\nOptions:\n{options}\n\n"
    'Reply in JSON as {"label": "..."}, with one option\'s name and without its notes.'
)
SEVERAL_LABELS = (
    "Text:\n{text}\n\nWhich categories does the text belong to?\n\nOptions:\n{options}\n\n"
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
    concurrency: int = 4,
) -> list[list[str] | None]:
    """The ids that the model chose for each text: none for "None of these", and `None` if it gave no valid reply.

    Before anything is sent, a line on standard error says how many texts go where.

    Args:
        shortlist: As for `classify`.
        url: The API's address, which mostly ends in `/v1`. OpenAI's own gets the key in `OPENAI_API_KEY`, and any
            other the one in `HIDEC_LLM_KEY`.
        model: The model's name there.
        journal: A file that keeps the replies. A question that is answered there is not sent again.
        several: A text may have several labels.
        concurrency: How many questions are under way at once. A kill loses the replies to these.
    """
    if concurrency < 1:
        raise HidecError(f"concurrency must be 1 or more, not {concurrency}.")
    texts = list_of_texts(texts)
    with closing(_Api(url, model)) as api, closing(Journal(journal, "replies")) as kept:
        menus = menus_of(taxonomy, texts, shortlist, SHORTLIST_SIZE, leaves_only=True)
        digests = {}
        unanswered = {}
        for row, (text, menu) in enumerate(zip(texts, menus, strict=True)):
            if text.strip() and len(menu.nodes) > 1:
                question = _question(text, menu, several)
                digests[row] = hashlib.sha256(json.dumps([model, question]).encode()).hexdigest()
                if digests[row] not in kept:
                    unanswered[digests[row]] = question
        answered = sum(digest in kept for digest in digests.values())
        earlier = f" {answered:,} more are answered in {journal}." if answered else ""
        print(f"Sending {len(unanswered):,} texts to {model} at {api.address}.{earlier}", file=sys.stderr, flush=True)
        refusals = _ask_all(api, unanswered, kept, concurrency)
        replies = {row: kept[digest] for row, digest in digests.items() if digest in kept}
    if refusals and not replies:
        raise HidecError(f"{api.address} answered no text: {refusals[0]}")
    if refusals:
        message = f"{api.address} did not answer {len(refusals):,} texts, which stay blank: {refusals[0]}"
        warnings.warn(message, stacklevel=2)
    choices = {row: _chosen_ids(taxonomy, menus[row], reply, several) for row, reply in replies.items()}
    if invalid := sum(ids is None for ids in choices.values()):
        warnings.warn(f"{invalid:,} replies are not from their shortlists, and stay blank.", stacklevel=2)
    return [choices.get(row) for row in range(len(texts))]


class _RefusedError(Exception):
    """The server turned down one question. It may take others."""


class _FailedError(HidecError):
    """A request failed. Its text may be the cause, or the server may be out of order."""


class _Api:
    """The official client, which repeats a request after a time-out, a rate limit or a server's failure."""

    def __init__(self, url: str, model: str) -> None:
        parts = _checked_address(url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions")  # Azure shows the address with its route.
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        """Without any password or query."""
        is_openai = parts.scheme == "https" and f".{parts.hostname}".endswith(f".{OPENAI_HOST}")
        self._key_variable = "OPENAI_API_KEY" if is_openai else "HIDEC_LLM_KEY"
        key = os.environ.get(self._key_variable) or "none"  # The client wants one even for a server that does not.
        self._openai = import_extra("openai", "llm")
        self._client = self._openai.OpenAI(
            base_url=f"{parts.scheme}://{parts.netloc}{path}",
            default_query=query,
            api_key=key,
            max_retries=RETRIES,
            timeout=TIMEOUT_SECONDS,
        )
        self._headers: dict[str, Any] = {}
        if not is_openai:  # The client's own headers hold whatever the environment has for OpenAI.
            self._headers = dict.fromkeys(self._client.default_headers, self._openai.omit)
            self._headers |= {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        if "api-version" in query:  # Azure
            self._headers["api-key"] = key
        self._model = model
        self._accepted: set[str] = set()
        self._refused: Counter[str] = Counter()

    def close(self) -> None:
        self._client.close()

    def reply_to(self, question: Question) -> str:
        """A failure counts as a refusal of the text if the server can still answer another question."""
        try:
            return self._negotiate(question)
        except _FailedError as failure:
            with suppress(_RefusedError):
                self._negotiate(_question("Hello", Menu({NONE_OF_THESE: None}, f"- {NONE_OF_THESE}"), several=False))
            raise _RefusedError(f"{failure.__cause__ or 'no reply came'!s:.300}") from failure

    def _negotiate(self, question: Question) -> str:
        """Some servers take no schema, and some models no temperature. A setting that a refusal names is left out."""
        schema = {"name": "choice", "strict": True, "schema": question.schema}
        refused = dict(self._refused)  # Other threads add to it.
        left_out = {name for name, texts in refused.items() if texts >= SETTING_TRIALS} - self._accepted
        while True:
            wanted = {
                "temperature": 0,
                "max_completion_tokens" if "max_tokens" in left_out else "max_tokens": REPLY_TOKENS,
                "response_format": {"type": "json_schema", "json_schema": schema},
            }
            settings = {name: value for name, value in wanted.items() if name not in left_out}
            try:
                reply = self._complete(question.prompt, settings)
            except _RefusedError as refusal:
                named = {name for name in settings if name in str(refusal)}
                if not named:
                    raise
                left_out |= named
                self._refused.update(named)
            else:
                self._accepted.update(settings)
                return reply

    def _complete(self, prompt: str, settings: dict[str, Any]) -> str:
        messages = [{"role": "user", "content": prompt}]
        try:
            completion = self._client.chat.completions.create(
                model=self._model, messages=messages, extra_headers=self._headers, **settings
            )
        except self._openai.APIStatusError as error:
            cause = f"{error.message:.300}"
            if error.status_code in REFUSALS:
                raise _RefusedError(cause) from error
            kind = HidecError if error.status_code == RATE_LIMIT else _FailedError
            raise kind(
                f"{self.address} answered {error.status_code}: {cause}. Check the address, the model's name and "
                f"the key in {self._key_variable}. The replies so far are kept."
            ) from error
        except self._openai.APIError as error:
            cause = str(error.__cause__ or error)
            raise _FailedError(f"Cannot reach {self.address}: {cause}. The replies so far are kept.") from error
        if not getattr(completion, "choices", None):
            message = f"{self.address} gave no chat completion. The address of such an API mostly ends in /v1."
            raise _FailedError(message)
        choice = completion.choices[0]
        if choice.finish_reason in UNFINISHED:
            raise _RefusedError(f"the reply was broken off ({choice.finish_reason})")
        return choice.message.content or ""


def _checked_address(url: str) -> SplitResult:
    """An empty address must not pass, as the client would use its own default."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise HidecError("The language model's address must be a URL that starts with http:// or https://.")


def _question(text: str, menu: Menu, several: bool) -> Question:
    text = text.encode(errors="replace")[:TEXT_BYTES].decode(errors="ignore")  # Half a surrogate pair cannot be sent.
    choice = {"type": "string", "enum": list(menu.nodes)}
    if several:
        return Question(menu.fill(SEVERAL_LABELS, text), object_schema("labels", {"type": "array", "items": choice}))
    return Question(menu.fill(ONE_LABEL, text), object_schema("label", choice))


def _ask_all(api: _Api, questions: dict[str, Question], journal: Journal, concurrency: int) -> list[str]:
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
    names = [fold(without_quotes(name)) if isinstance(name, str) else "" for name in _names_in(reply)]
    if not several and len(names) != 1:
        return None
    if not all(name and name in by_name for name in names):
        return None
    nodes = dict.fromkeys(by_name[name] for name in names)
    return [taxonomy.ids[node] for node in nodes if node is not None]


def _names_in(reply: str) -> list[Any]:
    """A server that ignores the schema may put the JSON between fences, or give the bare name."""
    try:
        [value] = json.loads(reply[reply.index("{") : reply.rindex("}") + 1]).values()
    except ValueError:
        return [reply]
    return value if isinstance(value, list) else [value]
