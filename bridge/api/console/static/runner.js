// Takes turns: sends, retries, resumes and stops them, and saves them as they go.

import { events, Refusal } from "./api.js";
import { carriedOver, imagesOf, isHandle } from "./history.js";
import { apply, end, newTurn } from "./turn.js";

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
    // `sent` orders the stored turns, so it rises even if the clock is set back.
    const sent = Math.max(Date.now(), (last?.sent ?? 0) + 1);
    this.#ask(conversation, newTurn({ ...question, sent }));
  }

  retry(conversation) {
    if (!conversation.stopper) this.#ask(conversation, newTurn(conversation.turns.pop()));
  }

  decide(conversation, approve) {
    const turn = conversation.turns.at(-1);
    if (turn.state !== "approval") return;
    const { calls, token } = turn.pause;
    const approved = approve ? calls.map((call) => call.id) : [];
    Object.assign(turn, { state: "running", error: undefined, approved });
    this.#run(conversation, turn, "v1/resume", { resume_token: token, approve });
  }

  stop(conversation) {
    conversation.stopper?.abort();
  }

  #ask(conversation, turn) {
    const body = {
      message: turn.message,
      images: imagesOf(turn),
      tier: turn.tier,
      conversation_id: conversation.id,
      transcript: true,
      ...carriedOver(conversation.turns),
    };
    conversation.turns.push(turn);
    this.#run(conversation, turn, `v1/agents/${conversation.agent}/messages`, body);
  }

  async #run(conversation, turn, path, body) {
    conversation.stopper = new AbortController();
    conversation.updated = Date.now();
    const { signal } = conversation.stopper;
    let timer;
    const save = () => {
      clearTimeout(timer);
      timer = undefined;
      this.#conversations.save(conversation, turn);
    };
    save();
    addEventListener("pagehide", save);
    this.#conversations.changed();
    try {
      for await (const event of evenIfExpired(path, body, signal)) {
        if (event.event === "turn_started") turn.pause = undefined; // its token is spent
        apply(turn, event);
        if (turn.state !== "running") break; // the stream stays open while the bridge cleans up
        timer ??= setTimeout(save, SAVE_MS);
        this.#conversations.changed();
      }
    } catch (error) {
      if (error instanceof Refusal && !signal.aborted) refuse(turn, error);
    }
    if (turn.state === "running") end(turn, signal.aborted ? "stopped" : "interrupted");
    conversation.stopper = undefined;
    removeEventListener("pagehide", save);
    save();
    this.#conversations.changed();
    this.#onEnd(conversation, turn);
  }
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

function refuse(turn, { code, message, retryAfter }) {
  turn.error = { code, message, retry_after: retryAfter };
  // An approval that never got through can be given again, unless its token is what was wrong.
  end(turn, turn.pause && code !== "invalid_request" ? "approval" : "failed");
}
