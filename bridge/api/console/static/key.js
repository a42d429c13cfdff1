// The user's key. Each tab holds its own, and signing out in one signs out all.

import { recall, remember } from "./preferences.js";

let key = recall("key");
let since = recall("key-since"); // the last sign-out before the key was entered

export const currentKey = () => key;
export const hasKey = () => key !== "";

export function setKey(value, { lasting } = {}) {
  [key, since] = [value, recall("signed-out")];
  remember("key", key, { lasting });
  remember("key-since", since, { lasting });
}

// Stored and not announced, so that it also reaches a tab that is asleep, or is reopened later.
export function signOut() {
  remember("signed-out", String(Date.now()), { lasting: true });
  setKey("");
}

/** Calls `listener` when another tab has signed out. */
export function onSignOut(listener) {
  addEventListener("storage", () => dropIfSignedOut() && listener());
}

function dropIfSignedOut() {
  const stale = hasKey() && since !== recall("signed-out");
  if (stale) setKey("");
  return stale;
}

dropIfSignedOut();
