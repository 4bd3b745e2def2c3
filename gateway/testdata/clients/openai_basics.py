"""Drives a gateway, whose model says "Hello €", with OpenAI's official client. Usage: openai_basics.py ORIGIN"""

import sys

import openai


def ask(client: openai.OpenAI, content: str) -> str | None:
    reply = client.chat.completions.create(model="greeter", messages=[{"role": "user", "content": content}])
    assert reply._request_id
    text: str | None = reply.choices[0].message.content
    return text


def refusal(client: openai.OpenAI, content: str) -> tuple[int, str | None]:
    try:
        ask(client, content)
    except openai.APIStatusError as error:
        return error.status_code, error.code
    raise AssertionError("the request was not refused")


def main(url: str) -> None:
    # Strict validation checks each reply against the client's own types.
    client = openai.OpenAI(base_url=url, api_key="secret", max_retries=0, _strict_response_validation=True)
    assert [model.id for model in client.models.list()] == ["greeter"]
    assert ask(client, "hi") == "Hello €"

    with client.chat.completions.stream(
        model="greeter",
        messages=[{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "hi"}],
        stream_options={"include_usage": True},
        logprobs=True,
    ) as stream:
        final = stream.get_final_completion()
    choice = final.choices[0]
    assert (choice.message.content, choice.finish_reason) == ("Hello €", "stop")
    assert final.usage and final.usage.prompt_tokens > 0
    assert choice.logprobs and choice.logprobs.content
    assert b"".join(bytes(token.bytes or []) for token in choice.logprobs.content).decode() == "Hello €"

    assert client.completions.create(model="greeter", prompt=[1, 2], max_tokens=1).choices[0].text == "Hello"

    assert refusal(client, "x" * 5000) == (400, "context_length_exceeded")
    assert refusal(client, "x" * (16 << 20))[0] == 413
    assert refusal(client.with_options(api_key="wrong"), "hi") == (401, "invalid_api_key")


if __name__ == "__main__":
    main(sys.argv[1] + "/v1")
