// One turn of a conversation: the question, the answer, and how it ended.

import { byId, fill, h, icon, kept } from "../dom.js";
import { count, dollars, duration, excerpt } from "../format.js";
import { exact } from "../json.js";
import { running, spoken } from "../turn.js";
import { partView } from "./parts.js";
import { avatar, callout, codeBlock, copyButton, note, sentence } from "./pieces.js";

const NEAR_END_PX = 60;
const ANNOUNCED_CHARS = 500;
const EARLY_STOPS = {
  max_steps: "The agent reached its limit of steps, so this may be incomplete.",
  max_tokens: "The answer was cut off at the token limit.",
  loop: "The agent kept making the same calls, so this may be incomplete.",
  budget: "The agent reached its limit on tokens, cost or time, so this may be incomplete.",
  refusal: "The model declined to answer.",
};
const ENDINGS = {
  stopped: "You stopped this turn.",
  interrupted: "This turn was interrupted: the page was closed, or the connection was lost.",
};

/** `actions` is given for the last turn alone, since only that one can be taken further. */
export function turnView(turn, agent, actions) {
  const { state, seconds, error, warnings } = turn;
  const progress = JSON.stringify([state, seconds, error, !actions]);
  const { pose, actions: offered } = personaAnswer(turn) ?? {};
  const thinking = state === "running" && !turn.parts.at(-1)?.open && !running(turn.parts).length;
  const answer = fill(
    kept(turn, "answer", null, () => h("div.answer")),
    kept(turn, "speaker", [agent.title, agent.position, pose].join(), () => speaker(agent, pose)),
    parts(turn),
    thinking && kept(turn, "working", null, working),
    kept(turn, "warnings", warnings.length, () => warnings.map(warning)),
    kept(turn, "ending", progress, () => [
      ending(turn),
      state === "approval" && approval(turn.pause.calls, actions),
      actions && choices(offered ?? [], actions.say),
      !["running", "approval"].includes(state) && footer(turn, actions),
    ]),
  );
  const asked = kept(turn, "question", null, () => question(turn));
  const article = kept(turn, "view", null, () => h("article.turn"));
  return fill(article, asked, answer);
}

// A persona's text is its message. With any other schema, the text is the JSON itself.
function personaAnswer({ result }) {
  return result?.output?.pose && result.text.startsWith(result.output.message)
    ? result.output
    : null;
}

function parts(turn) {
  const output = personaAnswer(turn) ? null : turn.result?.output;
  const json = output != null && turn.parts.findLast((part) => part.type === "text");
  const block = () => codeBlock("json", exact(output));
  return turn.parts.map((part) =>
    part === json ? kept(part, "json", null, block) : partView(part),
  );
}

function question({ message, images }) {
  return h(
    "div.question",
    null,
    h("h2.unseen", null, "You"),
    images.length > 0 &&
      h(
        "div.images",
        null,
        images.map(({ url, name }) => h("img", { src: url, alt: name })),
      ),
    message && h("p", { dir: "auto" }, message),
  );
}

function speaker(agent, pose) {
  const tag = pose && h("span.tag", { title: "Pose" }, h("span.unseen", null, "Pose: "), pose);
  return h("h2.speaker.row", null, avatar(agent), agent.title, tag);
}

const working = () =>
  h("p.working", { role: "img", "aria-label": "Working" }, h("i"), h("i"), h("i"));
const warning = (text) => callout("warning", "", h("p", null, sentence(text)));

function ending({ state, error, result }) {
  if (error) return failure(error);
  if (state in ENDINGS) return note(ENDINGS[state]);
  const early = state === "done" && EARLY_STOPS[result.stop_reason];
  return early && warning(early);
}

function failure({ code, message, retry_after: wait }) {
  return callout(
    "error",
    ["The request failed ", h("code", null, code)],
    h("p", null, sentence(message), wait && ` Try again in ${Math.ceil(wait)} s.`),
  );
}

function approval(calls, actions) {
  const button = (kind, label, approve) => {
    // The second click of a double click could land on the turn's next approval.
    const onclick = ({ detail: clicks }) => clicks <= 1 && actions.decide(approve);
    return h(`button.button${kind}`, { disabled: !actions, onclick }, label);
  };
  const several = calls.length > 1;
  return h(
    "div.approval",
    { role: "group", "aria-label": "Approval" },
    h(
      "strong.row",
      null,
      icon("shield"),
      several ? `Run these ${calls.length} tools?` : "Run this tool?",
    ),
    h("p", null, "Nothing below has run. These are the exact arguments."),
    calls.map((call) => codeBlock(call.name, exact(call.input))),
    h(
      "div.row.buttons",
      null,
      button("", several ? "Refuse all" : "Refuse", false),
      button(".primary", several ? "Approve all" : "Approve", true),
    ),
  );
}

function choices(offered, say) {
  const button = ({ emoji, label }) =>
    h(
      "button.button",
      { onclick: () => say(label) },
      h("span", { "aria-hidden": "true" }, emoji),
      label,
    );
  return offered.length > 0 && h("div.row.choices", null, offered.map(button));
}

function footer(turn, actions) {
  const text = spoken(turn);
  const done = turn.state === "done";
  const retry = done
    ? h("button.icon-button.small", { "aria-label": "Retry", title: "Retry" }, icon("retry"))
    : h("button.button", null, icon("retry"), "Retry");
  retry.addEventListener("click", () => actions.retry());
  return h(
    "footer.row",
    null,
    done && text && copyButton("Copy the answer", text),
    actions && retry,
    done &&
      h(
        "span.figures",
        null,
        figures(turn).map((each) => h("span", null, each)),
      ),
  );
}

function figures({ seconds, result: { model, usage } }) {
  const cached = usage.cached_tokens ? ` (${count(usage.cached_tokens)} cached)` : "";
  const tokens = `${count(usage.input_tokens)} tokens in${cached}, ${count(usage.output_tokens)} out`;
  return [
    model,
    duration(seconds),
    usage.input_tokens + usage.output_tokens > 0 && tokens,
    usage.cost_usd !== null && dollars(usage.cost_usd),
  ].filter(Boolean);
}

/** Tells a screen reader how a turn ended. A live thread would be read anew at every word. */
export function announce(turn) {
  const news = turn.error
    ? `The request failed: ${turn.error.message}`
    : { ...ENDINGS, approval: "A tool is waiting for your approval." }[turn.state];
  byId("announcer").textContent = news ?? excerpt(spoken(turn), ANNOUNCED_CHARS);
}

export function scrollToEnd() {
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
}

/** Keeps the end of a conversation in view through `change`, unless the reader has scrolled up. */
export function followingTheEnd(change) {
  const scroller = byId("scroller");
  const below = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  const before = below();
  change();
  if (before < NEAR_END_PX && below() > before && scroller.querySelector(".turn")) scrollToEnd();
}
