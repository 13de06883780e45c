// Every request of the console: its token, its time limit, its errors in words, and its busy state.

import { Shared, useEffect, useState } from "./rendering.js";

const PATIENCE = 20_000; // The service gives its database 15 seconds.
const SLOW = 1_500; // After this long, figures that wait for newer ones are marked as stale.
const TOKEN = "fraudscore-token";

// The token is kept for this tab alone. `wasRefused` says why there is none.
export const login = new Shared({ token: sessionStorage.getItem(TOKEN) ?? "" });

export function signIn(token) {
  sessionStorage.setItem(TOKEN, token);
  login.set({ token });
}

export function signOut(wasRefused) {
  sessionStorage.removeItem(TOKEN);
  login.set({ token: "", wasRefused });
}

const refreshes = new Shared(0);
export const refresh = () => refreshes.set(refreshes.value + 1);

// Its message can be shown as it is. `status` is set only if the service itself answered.
class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function failureOf(response) {
  const { status } = response;
  const { detail } = (await response.json().catch(() => null)) ?? {};
  if (!detail) return new Failure(`The service gave no proper answer (HTTP ${status}).`);
  const text = detail[0].msg ?? detail;
  // The database's own words name its host, and tell an analyst nothing.
  if (status >= 500 && text.includes("decision log")) return new Failure("The database is not answering.", status);
  return new Failure(`${text.replace(/^(the|this|there|no) /, (word) => word[0].toUpperCase() + word.slice(1))}.`, status);
}

// Gives the answer as `data`, and the `cursor` of the next page. Throws a Failure.
export async function request(path, { body, method = body === undefined ? "GET" : "POST", as = "json" } = {}) {
  const { token } = login.value;
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  try {
    const response = await fetch(path, { method, headers, body, cache: "no-store", signal: AbortSignal.timeout(PATIENCE) });
    if (response.status === 401 && token && token === login.value.token) signOut(true);
    if (!response.ok) throw await failureOf(response);
    const next = response.headers.get("Link")?.match(/\?(.*)>/)?.[1];
    return { data: await response[as](), cursor: new URLSearchParams(next).get("cursor") };
  } catch (error) {
    if (error instanceof Failure) throw error;
    throw new Failure(error.name === "TimeoutError" ? "The service did not answer in time." : "The service cannot be reached.");
  }
}

// The answer to a request, asked again at each refresh. `asOf` is when its `data` was asked for.
// Data stays through a failed refresh, marked `isStale`, but never passes for another request's.
// The answer is about `subject`. Where that is given, `path` may change, as the start of a period does.
export function useAnswer(path, { subject = path, ...options } = {}) {
  const key = JSON.stringify([subject, options, login.use().token]);
  const [state, setState] = useState({});
  useEffect(() => {
    if (!path) return undefined;
    let isWanted = true;
    const update = (change) => isWanted && setState((old) => ({ ...(old.key === key && old), key, ...change }));
    const asOf = Date.now();
    const timer = setTimeout(update, SLOW, { isStale: true });
    update({ isBusy: true });
    request(path, options)
      .then((answer) => ({ ...answer, asOf, error: null, isStale: false }), (error) => ({ error, isStale: true }))
      .then((change) => {
        clearTimeout(timer);
        update({ ...change, isBusy: false });
      });
    return () => (isWanted = false);
  }, [key, refreshes.use()]);
  return state.key === key ? state : { isBusy: Boolean(path) };
}
