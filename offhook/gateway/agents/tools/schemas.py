"""Validates values against a JSON Schema."""

import json
from itertools import islice
from typing import Any

from offhook.gateway.agents.tools.base import JsonObject, ToolError

MAX_REPORTED_ERRORS = 5


class SchemaValidator:
    def __init__(self, schema: JsonObject) -> None:
        """Raise ValueError if `schema` is invalid, or refers to another document."""
        import jsonschema_rs  # Only an agents file needs it.

        try:
            json.dumps(schema, allow_nan=False)  # TOML has dates and infinities, which JSON lacks.
            # The mask keeps values, which may be keyed digits, out of error messages.
            self._validator = jsonschema_rs.validator_for(schema, mask="the value", offline=True)
        except (TypeError, ValueError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(f"it is not a valid JSON Schema: {str(error).splitlines()[0]}") from error

    def is_valid(self, value: Any) -> bool:
        return self._validator.is_valid(value)

    def validate_arguments(self, arguments: JsonObject) -> None:
        errors = islice(self._validator.iter_errors(arguments), MAX_REPORTED_ERRORS)
        if causes := [f"{'.'.join(map(str, error.instance_path)) or 'arguments'}: {error.message}" for error in errors]:
            raise ToolError(f"The tool was not run, because its arguments are invalid. {'; '.join(causes)}.")
