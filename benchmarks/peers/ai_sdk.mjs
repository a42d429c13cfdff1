// The AI SDK inside the MCP SDK's stateless server, with all that can be built once built once.
// That SDK wants a server and a transport for each request.
//
// usage: node ai_sdk.mjs PORT MODEL_URL

import { createServer } from "node:http";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";
import { generateText } from "ai";
import { z } from "zod";

const [port, url] = process.argv.slice(2);
const model = createOpenAICompatible({ name: "m", baseURL: `${url}/v1`, apiKey: "none" })("m");
const jsonSchemaValidator = new AjvJsonSchemaValidator();
const inputSchema = z.object({
  message: z.string(),
  history: z.array(z.object({ role: z.string(), content: z.string() })).optional(),
  images: z.array(z.object({ data: z.string(), mime_type: z.string() })).optional(),
});

async function sendMessage({ message, history = [], images = [] }, { signal }) {
  const pictures = images.map((each) => ({
    type: "image",
    image: each.data,
    mediaType: each.mime_type,
  }));
  const content = pictures.length ? [{ type: "text", text: message }, ...pictures] : message;
  const { text } = await generateText({
    model,
    system: "Answer briefly.",
    messages: [...history, { role: "user", content }],
    abortSignal: signal,
  });
  return { content: [{ type: "text", text }] };
}

createServer(async (request, response) => {
  const chunks = [];
  for await (const chunk of request) chunks.push(chunk);
  const server = new McpServer({ name: "ai-sdk", version: "1" }, { jsonSchemaValidator });
  server.registerTool("chat_send_message", { inputSchema }, sendMessage);
  const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
  response.on("close", () => server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response, JSON.parse(Buffer.concat(chunks).toString()));
}).listen({ port: Number(port), host: "127.0.0.1", backlog: 4096 });
