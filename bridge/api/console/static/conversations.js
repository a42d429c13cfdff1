// The conversations of this browser: in memory, in the store, and in step with other tabs.

import { excerpt } from "./format.js";
import { SCOPE } from "./preferences.js";
import * as store from "./store.js";
import { end } from "./turn.js";

const TITLE_CHARS = 60;

/** Dispatches "change" whenever there is something new to draw. */
export class Conversations extends EventTarget {
  problem = ""; // why the store does not work
  #all = new Map();
  #tabs = new BroadcastChannel(SCOPE);

  async load() {
    for (const each of (await this.#try(store.listConversations())) ?? []) {
      this.#all.set(each.id, each);
    }
    this.#tabs.onmessage = ({ data }) => this.#hear(data);
  }

  get newestFirst() {
    return [...this.#all.values()].sort((a, b) => b.updated - a.updated);
  }

  get(id) {
    return this.#all.get(id);
  }

  /** Makes sure that it has its `turns`, which are read only when someone looks. */
  async open(conversation) {
    if (!conversation.turns) conversation.turns = await this.#read(conversation.id);
  }

  create(agent, message) {
    // `randomUUID` exists only on HTTPS and localhost.
    const bytes = crypto.getRandomValues(new Uint8Array(12));
    const id = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
    const title = excerpt(message, TITLE_CHARS) || "An image";
    this.#all.set(id, { id, agent, title, updated: Date.now(), turns: [] });
    return this.get(id);
  }

  async save(conversation, turn) {
    const { id, agent, title, updated } = conversation;
    if (!this.#all.has(id)) return;
    await this.#try(store.saveTurn(conversation, turn));
    if (turn.state !== "running") this.#tabs.postMessage({ id, agent, title, updated });
  }

  async delete({ id }) {
    this.#forget(id);
    await this.#try(store.deleteConversation(id));
    this.#tabs.postMessage({ id, deleted: true });
  }

  changed() {
    this.dispatchEvent(new Event("change"));
  }

  #forget(id) {
    this.get(id)?.stopper?.abort();
    this.#all.delete(id);
    this.changed();
  }

  async #hear(news) {
    if (news.deleted) return this.#forget(news.id);
    const conversation = Object.assign(this.get(news.id) ?? {}, news);
    const turns = conversation.turns && (await this.#read(news.id));
    if (turns && !conversation.stopper) conversation.turns = turns;
    this.#all.set(news.id, conversation);
    this.changed();
  }

  async #read(id) {
    const turns = (await this.#try(store.loadTurns(id))) ?? [];
    for (const turn of turns) if (turn.state === "running") end(turn, "interrupted");
    return turns;
  }

  #try(work) {
    return work.catch((error) => {
      this.problem = error?.message || error?.name || "its storage failed";
      this.changed();
    });
  }
}
