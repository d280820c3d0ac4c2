"""What all sections of a study share."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, model_validator
from pydantic_core import CoreSchema

from llama_assay.text import suggestion


class UnknownKey(ValueError):
    def __init__(self, key: str, hint: str) -> None:
        super().__init__(f"unknown key; {hint}")
        self.key = key


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    short_form: ClassVar[str | None] = None
    """Its type in the JSON Schema."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: object) -> object:
        """A key with nothing after it counts as left out."""
        content = {} if content is None else cls.from_text(content)
        if not isinstance(content, dict):
            return content
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in content:
            if key not in known:
                raise UnknownKey(key, suggestion(key, known))
        return {key: value for key, value in content.items() if value is not None}

    @classmethod
    def from_text(cls, content: object) -> object:
        """A section that has a short form spells it out here."""
        return content

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        schema = handler(core_schema)
        if cls.short_form:
            handler.resolve_ref_schema(schema)["type"] = ["object", cls.short_form]
        return schema


class Switch(Section):
    """A section that may also be written as true or false."""

    short_form = "boolean"
    enabled: bool = True

    @classmethod
    def from_text(cls, content: object) -> object:
        return {"enabled": content} if isinstance(content, str) else content
