// The bridge's REST routes. URLs are relative, so that a proxy may put the page under any path.

import { parse } from "./json.js";
import { currentKey } from "./key.js";

const LISTING_MS = 10_000;

/** A request that was turned away, or that never arrived. */
export class Refusal extends Error {
  constructor(code, message, retryAfter) {
    super(message);
    this.code = code;
    this.retry_after = retryAfter; // as in an event's error
  }
}

export async function serviceName() {
  return (await (await request("health")).json()).service;
}

export const listAgents = async (token) => (await get("v1/agents", token)).agents;

/** Null if it cannot be had. Proxies log URLs, so only a budget that needs the context gets it. */
export function usage(context) {
  const byContext = () => context && get(`v1/usage?${new URLSearchParams(context)}`);
  return get("v1/usage")
    .catch((error) => error.code === "invalid_request" && byContext())
    .catch(() => null);
}

/** Null unless the bridge knows that this browser is on its own machine. */
export const desktopEntry = () => get("console/claude-desktop.json").catch(() => null);

/** A turn's events. Aborting `signal` closes the stream, which ends the turn on the server. */
export async function* events(path, body, signal) {
  const options = { method: "POST", body: JSON.stringify({ ...body, stream: true }), signal };
  const response = await request(path, options);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield parse(line.slice(5));
  }
}

async function get(path, token) {
  return (await request(path, { signal: AbortSignal.timeout(LISTING_MS) }, token)).json();
}

async function request(path, options = {}, token = currentKey()) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch((error) => {
    if (error.name === "TimeoutError") {
      throw new Refusal("silent", `the bridge has not answered for ${LISTING_MS / 1000} s`);
    }
    throw new Refusal("unreachable", "the bridge does not answer. Check that it is running");
  });
  if (response.ok) return response;
  // A proxy in front of the bridge answers in a shape of its own.
  const error = (await response.json().catch(() => null))?.error;
  throw new Refusal(
    response.status === 401 ? "unauthorized" : (error?.code ?? `HTTP ${response.status}`),
    error?.message ?? "something in front of the bridge turned the request away. Check the proxy",
    Number(response.headers.get("Retry-After")) || undefined,
  );
}
