"""Tools, structured answers and embeddings through OpenAI's client, sync and async. Usage: openai_agent.py ORIGIN"""

import asyncio
import json
import sys
from typing import Any

import openai
from weather import ANSWER, CITIES, FUNCTION, KEY, QUESTION, THOUGHT, WIDTH, Forecast

CHAT_TOOLS = [{"type": "function", "function": {**FUNCTION, "strict": True}}]
RESPONSE_TOOLS = [{"type": "function", **FUNCTION, "strict": True}]
ASKING: list[Any] = [{"role": "user", "content": QUESTION}]


def after_chat(completion: Any) -> list[Any]:
    message = completion.choices[0].message
    assert (completion.choices[0].finish_reason, message.reasoning_content.strip()) == ("tool_calls", THOUGHT)
    assert [call.function.parsed_arguments["city"] for call in message.tool_calls] == CITIES
    results = [{"role": "tool", "tool_call_id": call.id, "content": "rain"} for call in message.tool_calls]
    return [*ASKING, message, *results]


def after_response(response: Any) -> list[Any]:
    assert response.output[0].content[0].text.strip() == THOUGHT
    calls = [item for item in response.output if item.type == "function_call"]
    assert [json.loads(call.arguments)["city"] for call in calls] == CITIES
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "rain"} for call in calls]
    return [*ASKING, *response.output, *results]


def run(client: openai.OpenAI) -> None:
    def chat(messages: list[Any]) -> Any:
        with client.chat.completions.stream(model="agent", messages=messages, tools=CHAT_TOOLS) as stream:
            return stream.get_final_completion()

    def respond(items: list[Any]) -> Any:
        with client.responses.stream(model="agent", input=items, tools=RESPONSE_TOOLS) as stream:
            return stream.get_final_response()

    assert chat(after_chat(chat(ASKING))).choices[0].message.content == ANSWER
    assert respond(after_response(respond(ASKING))).output_text == ANSWER
    parsed = client.chat.completions.parse(model="greeter", messages=ASKING, response_format=Forecast)
    assert isinstance(parsed.choices[0].message.parsed, Forecast)
    assert isinstance(
        client.responses.parse(model="greeter", input=QUESTION, text_format=Forecast).output_parsed, Forecast
    )
    assert [len(item.embedding) for item in client.embeddings.create(model="encoder", input=CITIES).data] == [WIDTH] * 2


async def run_async(client: openai.AsyncOpenAI) -> None:
    async def chat(messages: list[Any]) -> Any:
        async with client.chat.completions.stream(model="agent", messages=messages, tools=CHAT_TOOLS) as stream:
            return await stream.get_final_completion()

    async def respond(items: list[Any]) -> Any:
        async with client.responses.stream(model="agent", input=items, tools=RESPONSE_TOOLS) as stream:
            return await stream.get_final_response()

    async with client:
        completion, response, parsed, vectors = await asyncio.gather(
            chat(ASKING),
            respond(ASKING),
            client.chat.completions.parse(model="greeter", messages=ASKING, response_format=Forecast),
            client.embeddings.create(model="encoder", input=QUESTION),
        )
        assert (await chat(after_chat(completion))).choices[0].message.content == ANSWER
        assert (await respond(after_response(response))).output_text == ANSWER
        assert isinstance(parsed.choices[0].message.parsed, Forecast)
        assert len(vectors.data[0].embedding) == WIDTH


if __name__ == "__main__":
    url = sys.argv[1] + "/v1"
    run(openai.OpenAI(base_url=url, api_key=KEY, max_retries=0))
    asyncio.run(run_async(openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0)))
