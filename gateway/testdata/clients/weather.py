"""What the Python clients ask of the gateway's scripted models, and what they must get.

"agent" thinks, calls weather twice and, given the results, answers. "greeter" only wants to greet, so it writes a
Forecast only if the schema reaches the engine. "encoder" embeds.
"""

from typing import Any, Literal

import pydantic

KEY = "secret"
QUESTION = "Will it rain?"
THOUGHT = "Look it up."
CITIES = ["Oslo", "Tromsø"]
ANSWER = "It rains."
WIDTH = 64

PARAMETERS: dict[str, Any] = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
FUNCTION: dict[str, Any] = {"name": "weather", "description": "Looks outside.", "parameters": PARAMETERS}

Place = pydantic.create_model("Place", city=(Literal["Oslo", "Bergen"], ...))
Forecast = pydantic.create_model("Forecast", place=(Place, ...), rain=(bool, ...))
