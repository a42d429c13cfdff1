// A turn as plain data, built up from its events.
//
// Its `state` is "running", "approval", "done", "failed", "stopped" or "interrupted". Its `parts`
// are {type: "text"}, {type: "note"} and {type: "tool"}; a sub-agent's tool has parts of its own.

// The bridge adds this to the text for clients that show nothing else. It is not the agent's speech.
const NOTICE = /\[(Stopped|Paused) [^\n[]*\]$/;

export function newTurn({ message, images, tier, sent }) {
  return { message, images, tier, sent, state: "running", parts: [], warnings: [], seconds: 0 };
}

export function apply(turn, event) {
  const parts = event.parent ? (callFor(turn.parts, event)?.parts ?? turn.parts) : turn.parts;
  HANDLERS[event.event]?.(turn, event, parts);
}

/** Whatever was still going on has no result, and never will. */
export function end(turn, state) {
  turn.state = state;
  settleText(turn.parts);
  for (const call of running(turn.parts)) call.outcome = "cancelled";
}

export function spoken(turn) {
  const texts = turn.parts.filter((part) => part.type === "text");
  return texts.map((part) => part.text.trim()).join("\n\n");
}

export function running(parts) {
  const calls = parts.filter((part) => part.type === "tool" && !part.outcome);
  return calls.flatMap((call) => [call, ...running(call.parts)]);
}

const HANDLERS = {
  step_started: (_turn, _event, parts) => settleText(parts),

  text_delta(_turn, { text }, parts) {
    openText(parts).text += text;
  },

  text_reset(_turn, _event, parts) {
    discard(parts, (part) => part.open);
  },

  model_finished(_turn, event, parts) {
    if (event.interim_text.trim()) {
      openText(parts).text = event.interim_text; // whether it was streamed or not
      settleText(parts);
    }
    const text = `${event.model} failed: ${event.error}`;
    if (event.error && !parts.some((part) => part.text === text)) {
      parts.push({ type: "note", text, attempt: true });
    }
  },

  tool_started(turn, { id, agent, parent, name, label, input }, parts) {
    settleText(parts);
    const approved = !parent && turn.approved?.includes(id);
    parts.push({ type: "tool", id, agent, name, label, input, approved, parts: [] });
  },

  tool_finished(turn, { id, agent, name, outcome, seconds, result }) {
    const same = (call) => call.id === id && call.agent === agent && call.name === name;
    Object.assign(running(turn.parts).find(same) ?? {}, { outcome, seconds, result });
  },

  note(_turn, { hook, text }, parts) {
    parts.push({ type: "note", text: `${hook}: ${text}` });
  },

  compacted(_turn, { tokens_before: before, tokens_after: after }, parts) {
    const text = `The history was summarized, from about ${before} tokens to ${after}.`;
    parts.push({ type: "note", text });
  },

  warning(turn, { text }) {
    if (!turn.warnings.includes(text)) turn.warnings.push(text);
  },

  turn_finished(turn, { event: _name, seconds, calls, resume_token: token, ...result }) {
    const last = turn.parts.findLast((part) => part.open);
    if (last && result.stop_reason !== "end") last.text = last.text.replace(NOTICE, "");
    turn.seconds += seconds;
    turn.result = result;
    turn.pause = token && { calls, token };
    end(turn, token ? "approval" : "done");
  },

  turn_failed(turn, { error }) {
    // The error says the same as the attempts that led up to it.
    while (turn.parts.at(-1)?.attempt) turn.parts.pop();
    turn.error = error;
    end(turn, "failed");
  },
};

// Events name a sub-agent but not the call, so parallel calls to one sub-agent share the last.
function callFor(parts, { agent, parent }) {
  return running(parts).findLast((call) => call.agent === parent && call.label === `ask_${agent}`);
}

function openText(parts) {
  if (!parts.some((part) => part.open)) parts.push({ type: "text", text: "", open: true });
  return parts.findLast((part) => part.open);
}

function settleText(parts) {
  discard(parts, (part) => part.open && !part.text.trim());
  for (const part of parts) delete part.open;
}

function discard(parts, test) {
  const index = parts.findIndex(test);
  if (index >= 0) parts.splice(index, 1);
}
