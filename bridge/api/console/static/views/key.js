// Asks for a key, and keeps it only once the bridge has accepted it.

import { hasKey, listAgents, setKey } from "../api.js";
import { byId } from "../dom.js";
import { sentence } from "./pieces.js";

const dialog = byId("key-dialog");
const input = byId("key-input");
const problem = byId("key-problem");

export function askForKey(onChange) {
  if (dialog.open) return;
  const finish = (key) => {
    setKey(key, { lasting: byId("key-remember").checked });
    input.value = "";
    dialog.close();
    onChange();
  };
  byId("key-forget").hidden = !hasKey();
  byId("key-forget").onclick = () => finish("");
  byId("key-form").onsubmit = async (event) => {
    event.preventDefault();
    const key = input.value.trim().replace(/^Bearer\s+/i, "");
    const fault = await faultOf(key);
    problem.replaceChildren(...sentence(fault));
    if (fault) input.select();
    else finish(key);
  };
  problem.textContent = "";
  dialog.showModal();
}

async function faultOf(key) {
  // `fetch` would throw on these, which looks like a bridge that is down.
  if (!/^[ -~]+$/.test(key)) return "A key has only ASCII characters. Copy it again.";
  try {
    await listAgents(key);
    return "";
  } catch (error) {
    return error.message;
  }
}
