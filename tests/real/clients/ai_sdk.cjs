// As frameworks.py, for the Vercel AI SDK.
const { generateText, streamText, Output } = require("ai");
const { openai } = require("@ai-sdk/openai");
const { z } = require("zod");

const model = openai("assistant");

async function stream() {
  const pieces = [];
  for await (const part of streamText({ model, prompt: "Stream." }).fullStream) {
    if (part.type === "error") throw part.error;
    if (part.type === "text-delta") pieces.push(part.text);
  }
  return pieces;
}

async function main() {
  const seen = [];
  try {
    const first = await generateText({ model, prompt: "Hello." });
    seen.push(first.text, await stream());
    const messages = [
      { role: "user", content: "Hello." },
      { role: "assistant", content: first.text },
      { role: "user", content: "A city." },
    ];
    const output = Output.object({ schema: z.object({ name: z.string(), people: z.int() }) });
    seen.push((await generateText({ model, messages, output })).output);
    seen.push(await stream());
  } catch (error) {
    seen.push({ raised: error.message ?? JSON.stringify(error) });
  }
  console.log(JSON.stringify(seen));
}

main();
