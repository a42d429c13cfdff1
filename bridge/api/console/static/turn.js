// A turn as plain data, built up from its events.
//
// Its `state` is "running", "approval", "done", "failed", "stopped" or "interrupted". Its `parts`
// are {type: "text"}, {type: "note"} and {type: "tool"}; a call that starts another agent has that
// one's parts. `granted` holds the calls that were approved, until each is heard of again.
// `retries` is the `sent` of an answer that this turn replaces once it is whole.
//
// Turns are stored as they are, so one from an earlier release lacks the newer fields.

export function newTurn({ message, images, files, tier, context, sent, retries }) {
  const question = { message, images, files, tier, context, sent, retries };
  return { ...question, state: "running", parts: [], warnings: [], seconds: 0 };
}

export function apply(turn, event) {
  const above = event.parent && callAbove(turn, event);
  if (above?.outcome) above.handedOff = true; // only a hand-off's agent starts after its call ends
  HANDLERS[event.event]?.(turn, event, (above || turn).parts);
}

/** Whatever was still going on has no result, and never will. */
export function end(turn, state) {
  turn.state = state;
  settleText(turn.parts);
  for (const call of allCalls(turn.parts)) {
    const waits = call.outcome === "paused";
    if (!call.outcome || (waits && state !== "approval")) call.outcome = "cancelled";
  }
}

/** For a turn that lost its stream. If its approval may never have arrived, that is still open. */
export const breakOff = (turn, state) => end(turn, turn.pause ? "approval" : state);

export const isRunning = (conversation) => conversation?.turns?.at(-1)?.state === "running";

export function spoken(turn) {
  const texts = turn.parts.filter((part) => part.type === "text");
  return texts.map((part) => part.text.trim()).join("\n\n");
}

/** At every depth, each before those that it led to. */
export function allCalls(parts) {
  const calls = parts.filter((part) => part.type === "tool");
  return calls.flatMap((call) => [call, ...allCalls(call.parts)]);
}

/** The calls of which it is not known whether they ran. One that led to others plainly did. */
export function inDoubt({ parts, granted = [] }) {
  const lost = (call) =>
    call.outcome === "cancelled" && !call.paused && !allCalls(call.parts).length;
  return [...granted, ...allCalls(parts).filter(lost)];
}

const HANDLERS = {
  step_started: (_turn, _event, parts) => settleText(parts),

  // A notice is for clients that show nothing else. It is not the agent's speech.
  text_delta(_turn, { text, notice }, parts) {
    if (!notice) openText(parts).text += text;
  },

  text_reset(_turn, _event, parts) {
    discard(parts, (part) => part.open);
  },

  model_finished(turn, event, parts) {
    const said = event.interim_text.trim();
    if (said) {
      // The member of a team that gives the answer streams as if it were the whole team.
      if (event.parent) discard(turn.parts, (part) => part.open && part.text.trim() === said);
      openText(parts).text = event.interim_text; // whether it was streamed or not
      settleText(parts);
    }
    const text = `${event.model} failed: ${event.error}`;
    if (event.error && !parts.some((part) => part.text === text)) {
      parts.push({ type: "note", text, attempt: true });
    }
  },

  tool_started(turn, { id, agent, name, label, input }, parts) {
    settleText(parts);
    const same = (call) => call.id === id && call.name === name && (call.agent ?? agent) === agent;
    const paused = parts.find((part) => part.outcome === "paused" && same(part));
    if (paused) return Object.assign(paused, { outcome: undefined, paused: undefined });
    const approved = discard(turn.granted ?? [], same);
    parts.push({ type: "tool", id, agent, name, label, input, approved, parts: [] });
  },

  tool_finished(turn, { id, agent, outcome, seconds, result }, parts) {
    const same = (call) => call.id === id && call.agent === agent && !call.outcome;
    const call = parts.find(same) ?? allCalls(turn.parts).find(same) ?? {};
    const ending = outcome === "paused" ? { paused: true } : { result };
    Object.assign(call, { outcome, seconds: (call.seconds ?? 0) + seconds }, ending);
  },

  // A blocked input or answer fails the turn, whose error says why.
  blocked(_turn, { guard, what, name, reason }, parts) {
    const subject = { call: "a call of", result: "the result of" }[what];
    const text = `The guard ${guard} blocked ${subject} ${name}: ${reason}`;
    if (subject) parts.push({ type: "note", text });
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
    turn.seconds += seconds;
    turn.granted = undefined;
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

// Two agents may use the same id, and so may two runs of one.
function callAbove({ parts }, { parent, parent_call: id }) {
  const calls = allCalls(parts).filter((call) => call.id === id && call.agent === parent);
  return calls.findLast((call) => !call.outcome) ?? calls.at(-1);
}

function openText(parts) {
  if (!parts.some((part) => part.open)) parts.push({ type: "text", text: "", open: true });
  return parts.findLast((part) => part.open);
}

function settleText(parts) {
  discard(parts, (part) => part.open && !part.text.trim());
  for (const part of parts) delete part.open;
}

/** Removes the first that passes `test`, and says whether there was one. */
function discard(items, test) {
  const index = items.findIndex(test);
  if (index >= 0) items.splice(index, 1);
  return index >= 0;
}
