"""Tools, thinking and a structured answer through Anthropic's client. Usage: anthropic_agent.py ORIGIN"""

import sys
from typing import Any

import anthropic
from weather import ANSWER, CITIES, KEY, PARAMETERS, QUESTION, THOUGHT, Forecast


def main(origin: str) -> None:
    # Strict validation checks each reply and event against the client's own types.
    client = anthropic.Anthropic(base_url=origin, api_key=KEY, max_retries=0, _strict_response_validation=True)
    asking: list[Any] = [{"role": "user", "content": QUESTION}]
    settings: dict[str, Any] = {
        "model": "agent",
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "weather", "input_schema": PARAMETERS}],
        "thinking": {"type": "enabled", "budget_tokens": 1024},
    }

    def ask(messages: list[Any]) -> Any:
        with client.messages.stream(messages=messages, max_tokens=2048, **settings) as stream:
            return stream.get_final_message()

    first = ask(asking)
    assert (first.stop_reason, first.content[0].thinking.strip()) == ("tool_use", THOUGHT)
    calls = [block for block in first.content if block.type == "tool_use"]
    assert [call.input["city"] for call in calls] == CITIES
    count = client.messages.count_tokens(messages=asking, **settings).input_tokens
    assert count == first.usage.input_tokens + first.usage.cache_read_input_tokens

    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "rain"} for call in calls]
    answered = [*asking, {"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
    for last in ask(answered), client.messages.create(messages=answered, max_tokens=2048, **settings):
        assert (last.stop_reason, last.content[0].text) == ("end_turn", ANSWER)

    parsed = client.messages.parse(model="greeter", messages=asking, max_tokens=2048, output_format=Forecast)
    assert isinstance(parsed.parsed_output, Forecast)

    try:
        client.with_options(api_key="wrong").messages.create(model="agent", messages=asking, max_tokens=1)
    except anthropic.AuthenticationError as error:
        assert error.body["error"]["type"] == "authentication_error" and error.request_id
    else:
        raise AssertionError("a wrong key got in")


if __name__ == "__main__":
    main(sys.argv[1])
