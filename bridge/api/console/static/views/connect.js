// How to reach this bridge from other programs. The user's key is never written out.

import { byId, h } from "../dom.js";
import { codeBlock } from "./pieces.js";

const NAME = "agent-bridge";
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const command = (...lines) => lines.filter(Boolean).join(" \\\n  ");
const BEARER = '"Authorization: Bearer $BRIDGE_KEY"';

// Each gives what to do, and the label and text of what to copy.
const CLIENTS = {
  "Claude Desktop": () => [
    "Run this beside agents.yaml, add what it prints to claude_desktop_config.json (Settings, " +
      "Developer, Edit Config), and restart Claude Desktop. It starts a bridge of its own.",
    "shell",
    "agent-bridge client-config claude-desktop",
  ],
  "Claude Code": ({ base, keyed }) => [
    "Run this in your project. Each agent becomes a tool.",
    "shell",
    command(
      `claude mcp add --transport http ${NAME} ${quoted(`${base}mcp`)}`,
      keyed && `--header ${BEARER}`,
    ),
  ],
  Cursor: ({ base, keyed }) => {
    const headers = keyed ? { Authorization: "Bearer ${env:BRIDGE_KEY}" } : undefined;
    return [
      "Add this to .cursor/mcp.json in your project, or in your home folder.",
      "json",
      JSON.stringify({ mcpServers: { [NAME]: { url: `${base}mcp`, headers } } }, null, 2),
    ];
  },
  "OpenAI clients": ({ base, keyed, agent }) => [
    "Give this base URL to any OpenAI-compatible client. Each agent is a model.",
    "python",
    [
      ...(keyed ? ["import os"] : []),
      "from openai import OpenAI",
      "",
      "client = OpenAI(",
      `    base_url=${JSON.stringify(`${base}v1`)},`,
      `    api_key=${keyed ? 'os.environ["BRIDGE_KEY"]' : '"none"'},`,
      ")",
      "answer = client.chat.completions.create(",
      `    model="${agent}", messages=[{"role": "user", "content": "Hello"}]`,
      ")",
      "print(answer.choices[0].message.content)",
    ].join("\n"),
  ],
  curl: ({ base, keyed, agent }) => [
    'One turn. Add "stream": true for its events, and "history" to continue a conversation.',
    "shell",
    command(
      `curl ${quoted(`${base}v1/agents/${agent}/messages`)}`,
      keyed && `-H ${BEARER}`,
      `-d '{"message": "Hello"}'`,
    ),
  ],
};

/** `agent` is the name of one that the bridge has listed. */
export function showConnect(agent, keyed) {
  const facts = { base: new URL(".", location).href, agent: agent ?? "AGENT", keyed };
  const show = (client) => {
    const [advice, label, text] = CLIENTS[client](facts);
    const hint = text.includes("BRIDGE_KEY") ? " Set BRIDGE_KEY to your key first." : "";
    byId("recipe").replaceChildren(h("p", null, advice + hint), codeBlock(label, text));
  };
  const choice = (client) => {
    const onchange = () => show(client);
    return h("label", null, h("input.unseen", { type: "radio", name: "client", onchange }), client);
  };
  byId("clients").replaceChildren(...Object.keys(CLIENTS).map(choice));
  byId("connect-dialog").showModal();
  const first = byId("clients").querySelector("input");
  first.click();
  first.focus();
}
