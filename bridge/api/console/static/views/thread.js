// One turn of a conversation: the question, the answer, and how it ended.

import { byId, fill, h, icon, kept } from "../dom.js";
import { doubts, earlyStop, ENDINGS, RETRYING } from "../endings.js";
import { received } from "../files.js";
import { count, dollars, duration, excerpt } from "../format.js";
import { exact } from "../json.js";
import { allCalls, spoken } from "../turn.js";
import { pairs } from "./context.js";
import { filesView } from "./files.js";
import { partView } from "./parts.js";
import { avatar, callout, codeBlock, copyButton, note, sentence } from "./pieces.js";

const NEAR_END_PX = 60;
const ANNOUNCED_CHARS = 500;
const FAILURES = { blocked: "A guard blocked this turn", rate_limited: "A limit was reached" };
const LAPSED =
  "An approval can be answered once, within an hour and with the same key, and a restart of the " +
  "bridge can end it. Send the message again to be asked anew.";

/** `actions` is given for the last turn alone, since only that one can be taken further. */
export function turnView(turn, agent, actions) {
  const { state, seconds, error, warnings, result } = turn;
  const progress = JSON.stringify([state, seconds, error, !actions]);
  const { pose, actions: offered } = personaAnswer(turn) ?? {};
  const busy = () => turn.parts.at(-1)?.open || allCalls(turn.parts).some((call) => !call.outcome);
  const thinking = state === "running" && !busy();
  const other = result?.answered_by !== agent.name && result?.answered_by;
  const heading = [agent.title, agent.position, pose, other].join();
  const answer = fill(
    kept(turn, "answer", null, () => h("div.answer")),
    kept(turn, "speaker", heading, () => speaker(agent, pose, other)),
    parts(turn),
    result?.files && kept(turn, "files", result, () => filesView(result.files.map(received))),
    thinking && kept(turn, "working", null, working),
    kept(turn, "warnings", warnings.length, () => warnings.map(warning)),
    kept(turn, "ending", progress, () => [
      ending(turn),
      !["running", "approval"].includes(state) && doubts(turn) && warning(doubts(turn)),
      state === "approval" && approval(turn, agent, actions),
      actions && choices(offered ?? [], actions.say),
      !["running", "approval"].includes(state) && footer(turn, actions),
    ]),
  );
  const asked = kept(turn, "question", turn.retries, () =>
    turn.retries ? note(RETRYING) : question(turn),
  );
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
    part === json ? kept(part, "json", null, block) : partView(part, turn.result?.messages),
  );
}

function question({ message, images, files = [], context }) {
  return h(
    "div.question",
    null,
    h("h2.unseen", null, "You"),
    filesView([...images, ...files]),
    message && h("p", { dir: "auto" }, message),
    context && h("small", { title: "Context" }, pairs(context).join(", ")),
  );
}

function speaker(agent, pose, other) {
  const tag = pose && h("span.tag", { title: "Pose" }, h("span.unseen", null, "Pose: "), pose);
  const answerer = other && h("span.tag", null, `answered by ${other}`);
  return h("h2.speaker.row", null, avatar(agent), agent.title, tag, answerer);
}

const working = () =>
  h("p.working", { role: "img", "aria-label": "Working" }, h("i"), h("i"), h("i"));
const warning = (text) => callout("warning", "", h("p", null, sentence(text)));

function ending(turn) {
  if (turn.lapsed) return callout("warning", "This approval has lapsed", h("p", null, LAPSED));
  if (turn.error) return failure(turn.error);
  if (turn.state in ENDINGS) return note(ENDINGS[turn.state]);
  return earlyStop(turn) && warning(earlyStop(turn));
}

function failure({ code, message, retry_after: wait }) {
  const time = wait < 60 ? `${Math.ceil(wait)} s` : wait && duration(wait);
  return callout(
    "error",
    [FAILURES[code] ?? "The request failed", " ", h("code", null, code)],
    h("p", null, sentence(message), wait && ` Try again in ${time}.`),
  );
}

function approval({ pause: { calls }, granted }, agent, actions) {
  const button = (kind, label, approve) => {
    const onclick = () => actions.decide(approve);
    return h(`button.button${kind}`, { disabled: !actions, onclick }, label);
  };
  const known = granted?.length
    ? "You approved this, but no answer came, so it may have run. To answer again is safe, since " +
      "an approval counts once."
    : "Nothing below has run. These are the exact arguments.";
  const shown = (call) =>
    codeBlock(`${call.agent ?? agent.name} asks to run ${call.name}`, exact(call.input));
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
    h("p", null, known),
    calls.map(shown),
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
    : h("button.button", null, icon("retry"), turn.lapsed ? "Send again" : "Retry");
  retry.addEventListener("click", () => actions.retry());
  const edit = h("button.button.quiet", { onclick: () => actions.edit(turn) }, "Edit");
  return h(
    "footer.row",
    null,
    done && text && copyButton("Copy the answer", text),
    actions && retry,
    actions && turn.state === "failed" && !turn.lapsed && edit,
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
