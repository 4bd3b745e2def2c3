// Tools, structured answers and embeddings through OpenAI's Node client, on the models that weather.py describes.
import assert from "node:assert/strict";
import OpenAI from "openai";
import { zodFunction, zodResponseFormat, zodResponsesFunction, zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";

const client = new OpenAI({ baseURL: `${process.argv[2]}/v1`, apiKey: "secret", maxRetries: 0 });
const messages = [{ role: "user", content: "Will it rain?" }];
const weather = { name: "weather", parameters: z.object({ city: z.string() }) };
const Forecast = z.object({ city: z.enum(["Oslo", "Bergen"]), degrees: z.int().min(-40).max(40) });

const asked = [];
const look = ({ city }) => (asked.push(city), "rain");
const runner = client.chat.completions.runTools({
  model: "agent", messages, stream: true, tools: [zodFunction({ ...weather, function: look })],
});
assert.equal(await runner.finalContent(), "It rains.");
assert.deepEqual(asked, ["Oslo", "Tromsø"]);

const respond = (input) => client.responses.stream({ model: "agent", input, tools: [zodResponsesFunction(weather)] }).finalResponse();
const { output } = await respond(messages);
const calls = output.filter((item) => item.type === "function_call");
assert.deepEqual(calls.map((call) => call.parsed_arguments.city), asked);
const results = calls.map(({ call_id }) => ({ type: "function_call_output", call_id, output: "rain" }));
assert.equal((await respond([...messages, ...output, ...results])).output[0].content[0].text, "It rains.");

const completion = await client.chat.completions.parse({ model: "greeter", messages, response_format: zodResponseFormat(Forecast, "f") });
Forecast.parse(completion.choices[0].message.parsed);
const response = await client.responses.parse({ model: "greeter", input: messages, text: { format: zodTextFormat(Forecast, "f") } });
Forecast.parse(response.output_parsed);

const { data } = await client.embeddings.create({ model: "encoder", input: asked });
assert.deepEqual(data.map((item) => item.embedding.length), [64, 64]);
