// A conversation as a file to download.

import { h } from "./dom.js";
import { carriedOver } from "./history.js";

export function exportJson(conversation) {
  const { id, agent, title, turns } = conversation;
  const { history } = carriedOver(turns);
  const content = { conversation_id: id, agent, title, history, turns: turns.map(withoutTokens) };
  download(conversation, "json", JSON.stringify(content, null, 2));
}

export function exportMarkdown(conversation) {
  const blocks = conversation.turns.flatMap((turn) => [
    "## You",
    turn.message,
    ...turn.images.map((image) => `![An attached image](${image.url})`),
    `## ${conversation.agent}`,
    ...turn.parts.map(block),
    turn.error && `> Error (${turn.error.code}): ${turn.error.message}`,
    turn.state !== "done" && `> This turn did not finish (${turn.state}).`,
  ]);
  const text = [`# ${conversation.title}`, ...blocks].filter(Boolean).join("\n\n");
  download(conversation, "md", `${text}\n`);
}

// Whoever is sent the file must not be able to approve a call, or to join a remote session.
function withoutTokens(turn) {
  const result = turn.result && { ...turn.result, continuation: undefined };
  return { ...turn, result, pause: turn.pause && { calls: turn.pause.calls } };
}

function block(part) {
  if (part.type === "tool") return `> Tool \`${part.name}\`: ${part.outcome ?? "running"}`;
  return part.type === "note" ? part.text.replace(/^/gm, "> ") : part.text.trim();
}

function download({ agent, id }, extension, text) {
  const href = URL.createObjectURL(new Blob([text]));
  h("a", { href, download: `${agent}-${id.slice(0, 8)}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
