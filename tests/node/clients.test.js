// The official SDK and Vercel's, against the server at BASE_URL. test_clients.py starts it.
import assert from "node:assert/strict";
import process from "node:process";
import test from "node:test";

import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { embedMany, generateText, Output, stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { zodFunction, zodResponseFormat, zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";

const { BASE_URL: baseURL, EMBEDDER: embedder } = process.env;
assert.ok(baseURL, "without BASE_URL, these clients would call their makers' services");

const client = new OpenAI({ baseURL, apiKey: "none", maxRetries: 0 });
const greedy = { model: "granite", temperature: 0 };
const City = z.object({ city: z.string() });
const TWO_CITIES = "What is the weather in Paris and in Rome?";
const CAPITAL = "Which city is the capital of France?";
const ask = (content) => [{ role: "user", content }];

test("the SDK's chat accumulator gathers parallel calls", async () => {
  const tools = [zodFunction({ name: "weather", description: "Look up the weather", parameters: City })];
  const stream = client.chat.completions.stream({ ...greedy, messages: ask(TWO_CITIES), tools });
  const calls = (await stream.finalMessage()).tool_calls.map((call) => call.function.parsed_arguments);
  assert.deepEqual(calls, [{ city: "Paris" }, { city: "Rome" }]);
});

test("the SDK parses each of a chat's choices", async () => {
  const response_format = zodResponseFormat(City, "city");
  const reply = await client.chat.completions.parse({ ...greedy, messages: ask(CAPITAL), response_format, n: 2 });
  assert.deepEqual(reply.choices.map((choice) => choice.message.parsed), [{ city: "Paris" }, { city: "Paris" }]);
});

test("the SDK's response accumulator parses a format", async () => {
  const stream = client.responses.stream({ ...greedy, input: CAPITAL, text: { format: zodTextFormat(City, "city") } });
  assert.deepEqual((await stream.finalResponse()).output_parsed, { city: "Paris" });
});

test("the SDK's base64 and Vercel's floats are the same embedding", async () => {
  const { data } = await client.embeddings.create({ model: embedder, input: ["an apple"] });
  const model = createOpenAICompatible({ name: "local", baseURL }).embeddingModel(embedder);
  const { embeddings } = await embedMany({ model, values: ["an apple"] });
  assert.deepEqual(Array.from(data[0].embedding), embeddings[0].map(Math.fround));
});

const models = {
  chats: createOpenAICompatible({ name: "local", baseURL, supportsStructuredOutputs: true })("granite"),
  responses: createOpenAI({ baseURL, apiKey: "none" }).responses("granite"),
};
for (const [route, model] of Object.entries(models)) {
  const settings = { model, temperature: 0, maxOutputTokens: 80 };

  test(`Vercel's tool loop runs over streamed ${route}`, async () => {
    const degrees = { Paris: 17, Rome: 29 };
    const weather = tool({ description: "Look up the weather", inputSchema: City, execute: ({ city }) => `${degrees[city]} degrees` });
    const result = streamText({ ...settings, prompt: TWO_CITIES, tools: { weather }, stopWhen: stepCountIs(3) });
    assert.match(await result.text, /17.*29/s);
    assert.deepEqual((await result.steps).map((step) => step.finishReason), ["tool-calls", "stop"]);
  });

  test(`Vercel's structured output comes over whole ${route}`, async () => {
    const { output } = await generateText({ ...settings, prompt: CAPITAL, output: Output.object({ schema: City }) });
    assert.deepEqual(output, { city: "Paris" });
  });
}
