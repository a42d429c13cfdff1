// Light or dark: the system's choice, until the user makes the other one.

import { byId } from "../dom.js";
import { recall, remember } from "../preferences.js";

const root = document.documentElement;
root.dataset.theme = recall("theme");

byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  remember("theme", root.dataset.theme, { lasting: true });
});
