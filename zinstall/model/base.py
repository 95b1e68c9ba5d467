from typing import Any, Self

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema

MAX_DIGITS = 60
"""Room for SMART's 128-bit counters, multiplied into bytes."""
_MANY_KEYS = 100


class Frozen(BaseModel):
    # Validation errors must not echo input, which may be a misplaced passphrase.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        defer_build=True,
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        assert changes.keys() <= self.__pydantic_fields__.keys(), changes.keys()
        return self.model_copy(update=changes)

    # pydantic keeps a report on every wrong entry, a thousand times the size of the entry.
    # These two leave it a few, however many a file has.
    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler, /
    ) -> CoreSchema:
        schema = handler(source)
        _add_bounds(schema)
        return schema

    @model_validator(mode="before")
    @classmethod
    def _with_few_unknown_keys(cls, data: object) -> object:
        if not isinstance(data, dict) or len(data) <= _MANY_KEYS:
            return data
        kept = [*data][:_MANY_KEYS] + [name for name in cls.model_fields if name in data]
        return {key: data[key] for key in kept}


def _add_bounds(schema: object) -> None:
    """Collections stop at their first wrong entry, and numbers stay within what can be shown."""
    if isinstance(schema, dict):
        if schema.get("type") in ("tuple", "list", "dict"):
            schema["fail_fast"] = True
        elif schema.get("type") in ("int", "float"):
            schema.setdefault("gt", -(10**MAX_DIGITS))
            schema.setdefault("lt", 10**MAX_DIGITS)
        schema = [part for key, part in schema.items() if key not in ("default", "metadata")]
    for part in schema if isinstance(schema, list) else ():
        _add_bounds(part)
