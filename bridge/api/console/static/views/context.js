// The field for a turn's context: the names and values that an application would send.

import { byId } from "../dom.js";
import { recall, remember } from "../preferences.js";

const input = byId("context-input");
const problem = byId("context-problem");

export const pairs = (context = {}) => Object.entries(context).map((each) => each.join("="));

export class ContextField {
  #value;

  constructor(onChange) {
    this.value = parse(recall("context"));
    byId("open-context").addEventListener("click", () => {
      [input.value, problem.textContent] = [pairs(this.value).join("\n"), ""];
      byId("context-dialog").showModal();
    });
    byId("context-save").addEventListener("click", (event) => {
      try {
        this.value = parse(input.value);
        onChange();
      } catch (error) {
        event.preventDefault(); // the dialog stays open
        problem.textContent = error.message;
      }
    });
  }

  /** Undefined if it has no names. */
  get value() {
    return this.#value;
  }

  set value(context) {
    this.#value = context;
    remember("context", pairs(context).join("\n"));
    byId("context-summary").textContent = pairs(context).join(", ") || "Context";
  }
}

function parse(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const entries = lines.map((line) => {
    const [, name, value] = line.match(/^([^=]*)=(.*)$/s) ?? [];
    if (!name?.trim()) throw new Error(`Write “${line.trim()}” as NAME=VALUE, such as user=ann.`);
    return [name.trim(), value.trim()];
  });
  return entries.length ? Object.fromEntries(entries) : undefined;
}
