// What stands in the place of a conversation before there is one.

import { byId, h, icon, kept } from "../dom.js";
import { dot } from "./health.js";
import { avatar } from "./pieces.js";

const KINDS = { model: "model", mcp_server: "tools", remote_agent: "remote agent", tools: "tools" };

export function welcome(agent, say) {
  const suggestion = (text) =>
    h("button", { onclick: () => say(text) }, h("span", null, text), icon("up"));
  const dependency = ({ kind, name, status }) =>
    h("li.row", null, dot(status), name, h("small", null, KINDS[kind]));
  return kept(byId("thread"), "welcome", JSON.stringify(agent), () =>
    h(
      "div.welcome",
      null,
      avatar(agent),
      h("h2", null, agent.title),
      h("p", null, agent.description),
      h("ul.row", { "aria-label": "What it depends on" }, agent.dependencies.map(dependency)),
      h("div.suggestions", null, agent.suggestions.map(suggestion)),
    ),
  );
}

export function locked(enterKey) {
  return kept(byId("thread"), "locked", null, () =>
    h(
      "div.welcome",
      null,
      h("span.avatar.hue-0", null, icon("key")),
      h("h2", null, "Locked"),
      h("p", null, "The agents are shown once you have entered a key."),
      h("button.button.primary", { onclick: enterKey }, "Enter a key"),
    ),
  );
}
