// Small values in the browser's storage, which a browser may refuse to have.

// Several bridges can share one origin, each under a path of its own.
export const SCOPE = `agent-bridge:${location.pathname}`;

export function recall(name) {
  try {
    return sessionStorage.getItem(SCOPE + name) ?? localStorage.getItem(SCOPE + name) ?? "";
  } catch {
    return "";
  }
}

/** Kept until the tab closes, unless `lasting`. An empty value is forgotten. */
export function remember(name, value, { lasting = false } = {}) {
  try {
    sessionStorage.removeItem(SCOPE + name);
    localStorage.removeItem(SCOPE + name);
    if (value) (lasting ? localStorage : sessionStorage).setItem(SCOPE + name, value);
  } catch {
    // The page works on without it.
  }
}
