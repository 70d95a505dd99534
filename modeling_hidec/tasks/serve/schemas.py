"""The bodies of requests and responses. What `predict` takes and gives is read from its own annotations."""

import inspect
import re
import typing
from typing import Annotated, Any, Literal, NotRequired, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    create_model,
)

from modeling_hidec.core.decisions import Answer
from modeling_hidec.core.predictor import Predictor

STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
MAX_COUNT = 100
"""The largest value of a whole-number parameter, such as `top_k`. It bounds the work that one text can ask for."""
NOT_PARAMETERS = ("self", "texts", "batch_size", "rules")


def _expecting(shape: str) -> WrapValidator:
    """One message for a union, in place of one for each of its types."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"expected {shape}") from None

    return WrapValidator(validate)


def _parameter_fields() -> dict[str, Any]:
    hints = get_type_hints(Predictor.predict)
    documented = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", inspect.getdoc(Predictor.predict) or "", re.MULTILINE)
    descriptions = {name: " ".join(text.split()) for name, text in documented}
    fields = {}
    for name, parameter in inspect.signature(Predictor.predict).parameters.items():
        if name in NOT_PARAMETERS:
            continue
        kind = hints[name]
        if kind == int | None:
            kind = Annotated[int, Field(ge=1, le=MAX_COUNT)] | None
        elif str in get_args(kind):
            kind = Annotated[kind, _expecting("a text or a list of texts")]
        fields[name] = (kind, Field(parameter.default, description=descriptions.get(name)))
    return fields


def _for_pydantic(kind: Any) -> Any:
    """Before Python 3.12, pydantic reads only the `TypedDict` of `typing_extensions`."""
    if typing.is_typeddict(kind):
        hints = get_type_hints(kind, include_extras=True)
        make: Any = typing_extensions.TypedDict
        return make(kind.__name__, {name: _for_pydantic(hint) for name, hint in hints.items()})
    if get_origin(kind) in (list, NotRequired):
        return get_origin(kind)[_for_pydantic(*get_args(kind))]
    return kind


Parameters: Any = create_model("Parameters", __config__=STRICT, **_parameter_fields())
AnswerList: Any = _for_pydantic(list[Answer])


class PredictRequest(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"inputs": ["I was billed twice"], "parameters": {}}]})

    inputs: Annotated[
        str | dict[str, Any] | list[str | dict[str, Any] | None] | None,
        _expecting("a text, a row, or a list of these"),
        Field(description="A row has a `text` or the training's columns, and may have `start`, `allow` or `block`."),
    ]
    parameters: Parameters | None = None


class Failure(BaseModel):
    error: str


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Limits(BaseModel):
    max_bytes: int
    max_rows: int
    max_queue: int


class Level(BaseModel):
    precision: float
    min_confidence: float = Field(description="A text is automated from this confidence on.")
    share: float = Field(description="Of the rows that back the promise, this share was automated.")


class ModelFacts(BaseModel):
    name: str
    version: str = Field(description="The name and a checksum, which changes whenever the model does.")
    nodes: int
    top_level: int
    multi_parent: int
    depth: int
    single_path: bool
    calibration: str | None = Field(description="`fitted`, `zero-shot` or `stale`; null if there never was one.")
    automation: list[Level] = Field(description="Those of 0.9, 0.95 and 0.99 that `automate` can keep.")
    text_columns: list[str] | None = Field(description="The columns that training read.")
    limits: Limits


class Node(BaseModel):
    id: str
    label: str
    path: list[str]
    codes: list[str]
    description: str
    is_leaf: bool
    entry: str = Field(description="The synonym or the index entry by which it was found, if it was.")
