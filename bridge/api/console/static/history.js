// What the bridge must be told of the earlier turns, since it remembers none.

import { spoken } from "./turn.js";

const UNFINISHED = "[This turn was cut short. Any tool call in it may or may not have run.]";

export function carriedOver(turns) {
  let history = [];
  let continuation;
  for (const turn of turns) {
    if (turn.state === "done") {
      history = turn.result.history ? [...turn.result.history] : history; // it was compacted
      history.push(...turn.result.messages);
      continuation = turn.result.continuation;
    } else if (turn.state !== "failed" || turn.parts.some((part) => part.type === "tool")) {
      if (isHandle(continuation)) continuation = undefined; // it knows nothing of this turn
      // A message that failed at once is left out, since it could make every later turn fail too.
      history.push(
        { role: "user", content: turn.message, images: imagesOf(turn) },
        { role: "assistant", content: `${spoken(turn)}\n\n${UNFINISHED}`.trim() },
      );
    }
  }
  return { history, continuation };
}

/** Whether the bridge itself keeps the conversation. The token of a remote session is long. */
export const isHandle = (continuation) => Boolean(continuation) && continuation.length <= 40;

export const imagesOf = (turn) => turn.images.map((image) => ({ data: image.url }));
