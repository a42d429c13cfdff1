// Takes turns: sends, retries, resumes and stops them, and saves them as they go.

import { events, Refusal } from "./api.js";
import { attachedTo, carriedOver, isHandle } from "./history.js";
import { apply, breakOff, end, isRunning, newTurn } from "./turn.js";

const SAVE_MS = 500;

/** A conversation has a `stopper` for as long as one of its turns is running in this tab. */
export class Runner {
  #conversations;
  #onEnd;

  constructor(conversations, onEnd) {
    this.#conversations = conversations;
    this.#onEnd = onEnd;
  }

  send(conversation, question) {
    const last = conversation.turns.at(-1);
    if (last?.state === "approval") {
      end(last, "stopped"); // moving on is a no
      this.#conversations.save(conversation, last);
    }
    this.#ask(conversation, newTurn({ ...question, sent: after(last) }));
  }

  /** `choices` are the tier and the context as they are now. */
  retry(conversation, choices) {
    if (isRunning(conversation)) return;
    const last = conversation.turns.at(-1);
    const answered = last.state === "done" && !last.retries;
    const place = answered ? { sent: after(last), retries: last.sent } : conversation.turns.pop();
    this.#ask(conversation, newTurn({ ...last, ...place, ...choices }));
  }

  decide(conversation, approve) {
    const turn = conversation.turns.at(-1);
    if (turn.state !== "approval") return;
    const { calls, token } = turn.pause;
    // An earlier yes that got no answer may have arrived, whatever becomes of this one.
    turn.pause.unanswered = turn.granted?.length > 0;
    if (approve) turn.granted = [...calls];
    Object.assign(turn, { state: "running", error: undefined });
    const body = { resume_token: token, approve, context: turn.context };
    this.#run(conversation, turn, "v1/resume", body);
  }

  #ask(conversation, turn) {
    const body = {
      message: turn.message,
      ...attachedTo(turn),
      tier: turn.tier,
      context: turn.context,
      conversation_id: conversation.id,
      transcript: true,
      ...carriedOver(conversation.turns.filter((each) => each.sent !== turn.retries)),
    };
    conversation.turns.push(turn);
    this.#run(conversation, turn, `v1/agents/${conversation.agent}/messages`, body);
  }

  async #run(conversation, turn, path, body) {
    conversation.stopper = new AbortController();
    conversation.updated = Date.now();
    const { signal } = conversation.stopper;
    let timer;
    const save = (replaced) => {
      clearTimeout(timer);
      timer = undefined;
      this.#conversations.save(conversation, turn, replaced);
    };
    const leave = () => {
      breakOff(turn, "interrupted");
      conversation.stopper.abort();
      save();
    };
    save();
    addEventListener("pagehide", leave);
    this.#conversations.changed();
    try {
      for await (const event of evenIfExpired(path, body, signal)) {
        if (turn.pause && event.event === "turn_failed") refuse(turn, event.error);
        else hear(turn, event, body);
        if (turn.state !== "running") break; // the stream stays open while the bridge cleans up
        timer ??= setTimeout(save, SAVE_MS);
        this.#conversations.changed();
      }
    } catch (error) {
      if (error instanceof Refusal && !signal.aborted) refuse(turn, error);
    }
    if (turn.state === "running") breakOff(turn, signal.aborted ? "stopped" : "interrupted");
    conversation.stopper = undefined;
    removeEventListener("pagehide", leave);
    save(takeOver(conversation, turn));
    this.#conversations.changed();
    this.#onEnd(conversation, turn);
  }
}

// `sent` orders the stored turns, so it rises even if the clock is set back.
const after = (turn) => Math.max(Date.now(), (turn?.sent ?? 0) + 1);

function hear(turn, event, { approve }) {
  // A resume that is turned away may have this event too. After any other, its token is spent.
  if (turn.pause && event.event !== "turn_started") {
    turn.pause = undefined;
    if (!approve) turn.granted = undefined;
  }
  apply(turn, event);
}

/** Puts a retry that is whole in the place of the earlier answer, and gives that one. */
function takeOver(conversation, turn) {
  const earlier = conversation.turns.find((each) => each.sent === turn.retries);
  if (!earlier || turn.state !== "done") return undefined;
  if (earlier.result.stop_reason === "end" && turn.result.stop_reason !== "end") return undefined;
  conversation.turns = conversation.turns.filter((each) => each !== earlier);
  turn.retries = undefined;
  return earlier;
}

/** A continuation expires, and may not outlive a restart. Then the history stands in for it. */
async function* evenIfExpired(path, body, signal) {
  const stale = (error) =>
    body.continuation &&
    ["invalid_request", "not_found"].includes(error.code) &&
    error.message.includes("continuation");
  const first = isHandle(body.continuation) ? { ...body, history: undefined } : body;
  try {
    for await (const event of events(path, first, signal)) {
      if (event.event === "turn_failed" && stale(event.error)) throw event.error;
      yield event;
    }
  } catch (error) {
    if (!stale(error)) throw error;
    yield { event: "warning", text: "its session had ended, so a new one was given the history" };
    yield* events(path, { ...body, continuation: undefined }, signal);
  }
}

function refuse(turn, { code, message, retry_after }) {
  turn.error = { code, message, retry_after };
  if (!turn.pause) return end(turn, "failed");
  // Only the bridge's own no shows that an approval did not get through.
  const certain = code !== "unreachable" && !code.startsWith("HTTP");
  if (certain && !turn.pause.unanswered) turn.granted = undefined;
  // It can be given again, unless its token is what was wrong.
  turn.lapsed = code === "invalid_request";
  end(turn, turn.lapsed ? "failed" : "approval");
}
