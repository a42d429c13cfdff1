// What happened within a turn: text, tool calls, sub-agents and notes.

import { fill, h, icon, kept } from "../dom.js";
import { duration, excerpt } from "../format.js";
import { exact } from "../json.js";
import { markdown } from "./markdown.js";
import { codeBlock, note } from "./pieces.js";

const PREVIEW_CHARS = 120;
const OUTCOMES = {
  error: "failed",
  invalid: "invalid call",
  timeout: "timed out",
  refused: "refused",
  cancelled: "cancelled",
};

export function partView(part) {
  if (part.type === "tool") return toolView(part);
  const view = kept(part, "view", part.text, () =>
    (part.type === "text" ? markdown : note)(part.text),
  );
  view.classList.toggle("streaming", Boolean(part.open));
  return view;
}

function toolView(call) {
  // A result can be long, so it is drawn only once someone looks.
  const ontoggle = () => toolView(call);
  const details = kept(call, "details", null, () => h("details", { ontoggle }));
  const summary = kept(call, "summary", null, () => h("summary.row"));
  fill(
    summary,
    kept(call, "line", call.outcome, () => line(call)),
  );
  fill(details, summary, details.open && kept(call, "body", call.outcome, () => body(call)));
  const inner = kept(call, "inner", null, () => h("div.inner"));
  return fill(
    kept(call, "view", null, () => h("div.tool")),
    details,
    call.parts.length > 0 && fill(inner, call.parts.map(partView)),
  );
}

function line(call) {
  const values = Object.values(call.input);
  const preview = values.map((each) => (typeof each === "string" ? each : JSON.stringify(each)));
  const ending = call.outcome === "ok" ? "check" : "close";
  return [
    icon(call.outcome ? ending : "spinner"),
    h("span.name", null, call.name),
    h("span.preview", null, excerpt(preview.join(", "), PREVIEW_CHARS)),
    call.approved && h("span.tag", null, "approved"),
    call.outcome in OUTCOMES && h("span.tag.bad", null, OUTCOMES[call.outcome]),
    h("span.time", null, call.outcome ? call.seconds >= 0 && duration(call.seconds) : "running"),
    icon("chevron"),
  ];
}

function body(call) {
  return h(
    "div.body",
    null,
    codeBlock("arguments", exact(call.input)),
    call.result && codeBlock("result", call.result),
  );
}
