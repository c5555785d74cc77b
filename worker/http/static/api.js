// Requests to the server. Addresses are relative, so the page also works under a proxy's prefix.

export class Refusal extends Error {
  constructor(status, sentence) {
    super(sentence);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
};

/** Lists are repeated, and what is blank is left out. */
export function queryString(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return new URLSearchParams(pairs.filter(([, value]) => value)).toString();
}

export async function get(path, parameters = {}, signal = undefined) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  let response;
  try {
    response = await fetch(`v1/${path}?${queryString(parameters)}`, { headers, signal });
  } catch (error) {
    throw error.name === "AbortError" ? error : new Refusal(0, "The server does not answer.");
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.error ?? `The server answered with status ${response.status}.`);
}

export const getJson = async (...request) => (await get(...request)).json();
