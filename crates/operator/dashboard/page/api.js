// Requests to the gateway, and the token that they carry.

// Storage belongs to one port. A cookie would also go to the pages that commands serve on this host.
const TOKEN_KEY = "operator-dashboard-token";
const TIMEOUT_MS = 30_000;

/** Announces `signed-out`, `unreachable`, `reachable`, and `acted` once an action was accepted. */
export const events = new EventTarget();

export const isSignedIn = () => localStorage.getItem(TOKEN_KEY) !== null;

/** @param {string} code */
export async function signIn(code) {
  const { token } = await request("POST", "session", { body: { code }, token: null });
  localStorage.setItem(TOKEN_KEY, token);
}

/** The browser forgets the token even if the gateway cannot be told. */
export const signOut = () => request("DELETE", "session", {}).finally(endSession);

/**
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} query Empty values are left out.
 * @param {AbortSignal} signal
 */
export function get(path, query, signal) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    (value ?? "") === "" ? [] : [[name, String(value)]],
  );
  return request("GET", `${path}?${new URLSearchParams(pairs)}`, { signal });
}

/**
 * @param {number} conversation
 * @param {Action} action
 */
export async function act(conversation, action) {
  await request("POST", `conversations/${conversation}/actions`, { body: action });
  events.dispatchEvent(new Event("acted"));
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

function endSession() {
  localStorage.removeItem(TOKEN_KEY);
  events.dispatchEvent(new Event("signed-out"));
}

/**
 * @param {string} method
 * @param {string} path
 * @param {{body?: unknown, signal?: AbortSignal, token?: string | null}} options
 */
async function request(method, path, { body, signal, token = localStorage.getItem(TOKEN_KEY) }) {
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(`../api/dashboard/${path}`, {
    method,
    headers,
    body: body ? JSON.stringify(body) : null,
    credentials: "omit",
    signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]),
  }).catch(() => {
    signal?.throwIfAborted();
    events.dispatchEvent(new Event("unreachable"));
    throw new Error("The gateway does not answer.");
  });
  events.dispatchEvent(new Event("reachable"));
  if (response.ok) return response.json();
  const isSignIn = method === "POST" && path === "session";
  // A late refusal of an old token must not end the session that has replaced it.
  if (response.status === 401 && !isSignIn) {
    if ([token, null].includes(localStorage.getItem(TOKEN_KEY))) endSession();
  }
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `The gateway answered with status ${response.status}.`);
}
