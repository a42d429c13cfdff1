// A conversation as a file to download.

import { doubts, earlyStop, OUTCOMES, RETRYING } from "./endings.js";
import { download } from "./files.js";
import { carriedOver } from "./history.js";

export function exportJson(conversation) {
  const { id, agent, title, turns } = conversation;
  const { history } = carriedOver(turns);
  const content = { conversation_id: id, agent, title, history, turns: turns.map(withoutTokens) };
  save(conversation, "json", JSON.stringify(content, null, 2));
}

export function exportMarkdown(conversation) {
  const blocks = conversation.turns.flatMap((turn) => [
    "## You",
    turn.message,
    ...turn.images.map((image) => `![An attached image](${image.url})`),
    ...(turn.files ?? []).map((file) => quote(`Attached: ${file.name}`)),
    `## ${turn.result?.answered_by ?? conversation.agent}`,
    quote(turn.retries && RETRYING),
    ...turn.parts.map(block),
    ...(turn.result?.files ?? []).map((file) => quote(`Returned: ${file.name}`)),
    ...turn.warnings.map((text) => quote(`Warning: ${text}`)),
    quote(earlyStop(turn)),
    quote(doubts(turn)),
    turn.error && quote(`Error (${turn.error.code}): ${turn.error.message}`),
    turn.state !== "done" && `> This turn did not finish (${turn.state}).`,
  ]);
  const text = [`# ${conversation.title}`, ...blocks].filter(Boolean).join("\n\n");
  save(conversation, "md", `${text}\n`);
}

// Whoever is sent the file must not be able to approve a call, or to join a remote session.
function withoutTokens(turn) {
  const result = turn.result && { ...turn.result, continuation: undefined };
  return { ...turn, result, pause: turn.pause && { calls: turn.pause.calls } };
}

const quote = (text) => text && text.replace(/^/gm, "> ");

function block(part) {
  if (part.type !== "tool") return part.type === "note" ? quote(part.text) : part.text.trim();
  const line = `Tool \`${part.name}\`: ${OUTCOMES[part.outcome] ?? part.outcome ?? "running"}`;
  return quote([line, ...part.parts.map(block)].join("\n\n"));
}

function save({ agent, id }, extension, text) {
  download({ name: `${agent}-${id.slice(0, 8)}.${extension}`, text });
}
