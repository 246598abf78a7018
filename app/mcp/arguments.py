"""The base models of every tool's `arguments`, which normalize the input formats that agents commonly send."""

import re
from collections.abc import Callable
from functools import cache
from types import NoneType
from typing import Annotated, Any, ClassVar, Self, get_args, get_origin, get_type_hints, override

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from app import Json
from app.audit import AuditTarget
from app.errors import InvalidInputError, find_close_matches, format_suggestions, truncate_repr
from app.queries.domain_syntax import parse_literal
from app.values.conversion import MAX_INTEGER

WRAPPER_KEY = "arguments"
N8N_INJECTED_KEYS = ("toolCallId", "sessionId", "action", "chatInput", "tool")
STRUCTURED_TEXT_PATTERN = re.compile(r"\s*([\[{(]|null\s*$)")
MAX_NESTING_DEPTH = 40
MAX_VALUE_COUNT = 200_000


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number, not a boolean")
    return value


def _coerce_to_list(value: Any) -> Any:
    """Return `value` as a list: a string is split at commas, and any other non-list value is wrapped."""
    if isinstance(value, str):
        return [item.strip() for item in _check_size_limits(value.split(",", MAX_VALUE_COUNT)) if item.strip()]
    return value if isinstance(value, list) else [value]


Count = Annotated[int, BeforeValidator(_reject_boolean), Field(ge=0, le=MAX_INTEGER)]
Id = Annotated[Count, Field(ge=1)]
Ids = Annotated[list[Id], BeforeValidator(_coerce_to_list)]
Names = Annotated[list[str], BeforeValidator(_coerce_to_list)]
Strings = Annotated[list[str], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
ReadBackFields = Annotated[Names, Field(description="To read afterwards")]
Domain = Annotated[list[Any], Field(description='[["field.path","=",1],...]')]


class BaseArguments(BaseModel):
    """Treats an empty optional parameter as absent, and parses a list or an object that is sent as a string."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    # The parameters for which [] or 0 differs from an absent value.
    significant_empty_parameters: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _normalize_input(cls, raw: Any) -> Any:
        return cls.normalize_arguments(raw) if isinstance(raw, dict) else raw

    @classmethod
    def normalize_arguments(cls, raw: Json) -> Json:
        """Return `raw` with JSON strings parsed and empty optional values removed. Reject unknown parameters."""
        normalized = {}
        for name, value in raw.items():
            field = cls._get_field(name)
            if isinstance(value, str) and _is_structured(field) and STRUCTURED_TEXT_PATTERN.match(value):
                value = _check_size_limits(parse_literal(value))
            if field.is_required() or not cls.is_value_absent(name, value):
                normalized[name] = value
        return normalized

    @classmethod
    def is_value_absent(cls, name: str, value: Any) -> bool:
        """Return whether `value` stands for omitting the parameter `name`. 0 does so only for an integer parameter."""
        if value or value is False:
            return False
        if name in cls.significant_empty_parameters:
            return value in (None, "")
        return value != 0 or cls.model_fields[name].annotation is int

    @classmethod
    def _get_field(cls, name: str) -> FieldInfo:
        if name not in cls.model_fields:
            suggestions = format_suggestions(find_close_matches(name, cls.model_fields))
            hint = suggestions or f" The parameters: {', '.join(cls.model_fields)}."
            raise InvalidInputError(f"Unknown parameter {truncate_repr(name)}.{hint}")
        return cls.model_fields[name]


class Arguments(BaseArguments):
    """The base class of each tool's arguments, with the tool metadata that jobs, batches and the audit log use."""

    context: Json = {}

    # The delay before the call is registered as a job that can be listed, joined and cancelled. None means never.
    job_delay_seconds: ClassVar[float | None] = 5
    # The policy action on `model` that a batch checks before its first step. A `method` parameter takes precedence.
    policy_action: ClassVar[str] = "read"
    # True if the result's records belong to a model other than `model`, such as a posted `mail.message`.
    returns_other_model: ClassVar[bool] = False
    # True if a call may have an effect although `changes_data` is False, so that a batch never runs it as a preview.
    has_side_effects: ClassVar[bool] = False

    @property
    def changes_data(self) -> bool:
        """True if this call may write to Odoo."""
        return False

    @property
    def has_explicit_targets(self) -> bool:
        """False if the records to change are selected only when the call runs."""
        return True

    @property
    def effective_idempotency_key(self) -> str:
        """The idempotency key, or "" if there is none or the call changes no data."""
        return ""

    def get_audit_target(self) -> AuditTarget:
        """Return the audit target from `model`, `method`, `ids` or `id`, and `dry_run`, which all tools name alike."""
        values = vars(self)
        ids = values.get("ids") or ([values["id"]] if values.get("id") else [])
        return AuditTarget(values.get("model", ""), values.get("method", ""), ids, values.get("dry_run", False))

    def get_odoo_context(self) -> Json:
        """Return the Odoo context that the caller requested."""
        return self.context

    @classmethod
    def unwrap_arguments(cls, raw: Json) -> Json:
        """Return `raw` normalized and without its `arguments` wrapper. The values are not validated."""
        return cls.normalize_arguments(_remove_wrapper(raw, cls))

    @classmethod
    def parse(cls, raw: Json) -> Self:
        """Validate `raw`, with or without its wrapper. Raise `InvalidInputError` with the first five errors."""
        try:
            return cls.model_validate(_remove_wrapper(_check_size_limits(raw), cls))
        except ValidationError as error:
            raise InvalidInputError(f"{'. '.join(map(_format_validation_error, error.errors()[:5]))}.") from None


class WriteArguments(Arguments):
    """The base of the arguments of a tool that changes data."""

    idempotency_key: str = Field("", max_length=255, description="A retry with it acts once")

    @property
    @override
    def changes_data(self) -> bool:
        """True by default. A subclass returns False for a call that only reads."""
        return True

    @property
    @override
    def effective_idempotency_key(self) -> str:
        """`idempotency_key`, or "" if this call changes no data."""
        return self.idempotency_key if self.changes_data else ""


class DryRunArguments(WriteArguments):
    """The base of the arguments of a tool whose plan has a preview."""

    dry_run: bool = Field(False, description="Only preview")

    @property
    @override
    def changes_data(self) -> bool:
        """False for a dry run."""
        return not self.dry_run


def get_arguments_model(function: Callable[..., Any]) -> type[Arguments]:
    """Return the model of the `arguments` parameter of a tool `function`."""
    arguments_model: type[Arguments] = get_type_hints(function)[WRAPPER_KEY]
    return arguments_model


def _format_validation_error(error: ErrorDetails) -> str:
    location, message = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
    return f"`{location}`: {message}" + (
        "" if error["type"] == "missing" else f"; got {truncate_repr(error['input'], 60)}"
    )


def _remove_wrapper(raw: Json, arguments_model: type[Arguments]) -> Json:
    if WRAPPER_KEY not in raw:
        return {name: value for name, value in raw.items() if name not in N8N_INJECTED_KEYS}
    inner = raw[WRAPPER_KEY] or {}
    if isinstance(inner, str):
        inner = _check_size_limits(parse_literal(inner))
    if not isinstance(inner, dict):
        raise InvalidInputError(f"`{WRAPPER_KEY}` must be an object, not {truncate_repr(inner)}.")
    # Unknown keys outside the wrapper are ignored. A known parameter is rejected, since it may be a record filter.
    if misplaced := [
        name
        for name in arguments_model.model_fields
        if name not in inner and not arguments_model.is_value_absent(name, raw.get(name))
    ]:
        raise InvalidInputError(f"Move {', '.join(misplaced)} inside `{WRAPPER_KEY}`.")
    return _remove_wrapper(inner, arguments_model)


def _check_size_limits[T](value: T) -> T:
    level: list[Any] = [value]
    count = 0
    for _ in range(MAX_NESTING_DEPTH + 1):
        containers = [
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        ]
        if not containers:
            return value
        if (count := count + sum(map(len, containers))) > MAX_VALUE_COUNT:
            raise InvalidInputError(
                f"The arguments may hold {MAX_VALUE_COUNT:,} values. Use a `domain`, or data_import."
            )
        level = [item for container in containers for item in container]
    raise InvalidInputError(f"The arguments may be nested {MAX_NESTING_DEPTH} deep.")


@cache
def _is_structured(field: FieldInfo) -> bool:
    types = [type_ for type_ in (field.annotation, *get_args(field.annotation)) if type_ is not NoneType]
    return any(
        get_origin(type_) in (list, dict) or (isinstance(type_, type) and issubclass(type_, BaseModel))
        for type_ in types
    )
