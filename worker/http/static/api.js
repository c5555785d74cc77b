// Requests to the server. Addresses are relative, so the page also works under a proxy's prefix.

import { queryString } from "./address.js";

/** A request that got no answer. Without a reply from the server, the status is 0. */
export class Failure extends Error {
  constructor(status, sentence, detail) {
    super(sentence);
    Object.assign(this, { status, detail });
  }

  /** Whether asking again, about the same orders, would fail again. */
  get isLasting() {
    return [400, 404].includes(this.status);
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
};

/** The answer as `read` takes it from the response. The time limit covers the body too. */
export async function get(path, parameters, { seconds, signal, read = (response) => response.json() }) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const request = new AbortController();
  const timer = setTimeout(() => request.abort(), 1000 * seconds);
  signal?.addEventListener("abort", () => request.abort());
  try {
    const response = await fetch(`v1/${path}?${queryString(parameters)}`, { headers, signal: request.signal });
    if (response.ok) return await read(response);
    const { error, detail } = await response.json().catch(() => ({}));
    throw new Failure(response.status, error ?? "The server does not answer.", error ? detail : `Status ${response.status}`);
  } catch (error) {
    if (error instanceof Failure) throw error;
    const within = request.signal.aborted ? ` within ${Math.round(seconds)} seconds` : "";
    throw new Failure(0, `The server does not answer${within}.`);
  } finally {
    clearTimeout(timer);
  }
}
