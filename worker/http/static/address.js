// All that the reader has chosen is in the address, and nowhere else.

const SINGLES = ["view", "stream", "level", "window", "rank", "across", "page", "by", "every", "stores"];
const LISTS = ["include", "exclude", "cart", "bundle"];

export const SCOPE = ["view", "stream", "level", "window"];
export const FILTERS = ["include", "exclude", "across"];

/** Lists are repeated, and what is blank is left out. */
export function queryString(parameters) {
  const pairs = Object.entries(parameters).flatMap(([key, value]) => [value].flat().map((one) => [key, one]));
  return new URLSearchParams(pairs.filter(([, value]) => value)).toString();
}

/** The choices of these names, or all of them. */
export function chosen(keys = [...SINGLES, ...LISTS]) {
  const given = new URLSearchParams(location.search);
  return Object.fromEntries(keys.map((key) => [key, LISTS.includes(key) ? given.getAll(key) : (given.get(key) ?? "")]));
}

/** The address with these changes. A list that becomes another list starts at its first page. */
export function addressWith(changes) {
  const touches = (...keys) => keys.some((key) => key in changes);
  const restarted = {
    ...(touches(...SCOPE, ...FILTERS, "rank") && { page: "" }),
    ...(touches("view", "level", "window", "bundle") && { stores: "" }),
  };
  return `?${queryString({ ...chosen(), ...restarted, ...changes })}`;
}

/** `part` is the fragment of the address, at which a link then opens. */
export function choose(changes, part = "") {
  history.pushState(null, "", addressWith(changes) + part);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Write down a choice that the server made for the reader, so that it cannot change by itself. */
export function pin(changes) {
  history.replaceState(null, "", `?${queryString({ ...chosen(), ...changes })}${location.hash}`);
}

/** A link in a panel names only what it changes. Its href gets the other choices, for a new tab or a copy. */
export function completeLinks() {
  for (const link of document.querySelectorAll("a[data-changes], .panel a[href^='?']")) {
    link.dataset.changes ??= link.getAttribute("href");
    link.href = addressWith(changesOf(link));
  }
}

export function followLinks() {
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-changes]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    choose(changesOf(link));
  });
}

function changesOf(link) {
  const given = new URLSearchParams(link.dataset.changes);
  return Object.fromEntries([...given.keys()].map((key) => [key, given.getAll(key)]));
}
