// A panel holds the answer to one request. It keeps an answer only while the address asks for it, and
// while the server is on the same file or group. So it is always in one of these states:
//
//   idle     the address asks nothing of it
//   loading  it shows no figures, and has asked for them
//   shown    its figures are those of the server's last commit, or only moments behind
//   old      newer figures exist or may exist, and it says why it lacks them
//   failed   it shows no figures, and says why

import { Failure, get } from "./api.js";
import { element, fill, moment, warning } from "./dom.js";
import { server } from "./status.js";

const OLD_MS = 5000;
const RETRY_MS = 1000;
const REST = 2; // times as long as an answer took, before it is asked for again

export class Panel {
  answer = null;
  failure = null;
  #key;
  #request = null;
  #revision = null; // that the answer, or a lasting failure, holds for
  #behindSince = null;
  #restUntil = 0;

  /** `ask()` gives the parameters that the address calls for, or null. `changed()` follows each answer. */
  constructor(route, ask, changed) {
    Object.assign(this, { route, ask, changed });
  }

  get state() {
    if (!this.ask()) return "idle";
    if (!this.answer) return this.failure ? "failed" : "loading";
    const isBehind = this.#behindSince !== null && Date.now() > this.#behindSince + OLD_MS;
    return this.failure || server.failure || isBehind ? "old" : "shown";
  }

  /** Drop what no longer belongs on the screen and, if it `follows`, ask for a newer commit. */
  update(follows) {
    const parameters = this.ask();
    const key = JSON.stringify([parameters, server.status.origin]);
    if (key !== this.#key) {
      this.#request?.abort();
      this.#key = key;
      this.answer = this.failure = this.#request = this.#revision = this.#behindSince = null;
      this.#restUntil = 0;
    }
    if (this.answer && this.#revision === server.status.revision) this.failure = null;
    if (!parameters || this.#revision === server.status.revision || (this.answer && !follows && !this.failure)) {
      this.#behindSince = null;
      return;
    }
    if (this.answer) this.#behindSince ??= Date.now();
    if (!this.#request && Date.now() >= this.#restUntil) this.#load(parameters);
  }

  async #load(parameters) {
    const { signal } = (this.#request = new AbortController());
    const { origin, revision } = server.status;
    const began = Date.now();
    try {
      const answer = await get(`page/${this.route}`, parameters, { seconds: server.seconds, signal });
      if (signal.aborted) return;
      if (answer.origin !== origin) throw new Failure(0, "The answer was about other orders than those named above.");
      [this.answer, this.failure, this.#revision] = [answer, null, answer.revision];
      // Behind one address, the server that answered may lag behind the one that gave the status.
      if (!answer.stale) this.#behindSince = null;
      this.#restUntil = Date.now() + REST * (Date.now() - began);
    } catch (failure) {
      if (signal.aborted) return;
      this.failure = failure;
      if (failure.isLasting) [this.answer, this.#revision] = [null, revision];
      this.#restUntil = Date.now() + RETRY_MS;
    }
    this.#request = null;
    this.changed();
  }
}

function remark({ state, answer, failure }) {
  if (state === "failed") return [failure.message, failure.detail, failure.isLasting];
  if (state !== "old") return null;
  const from = answer.counted_at ? `These figures are from ${moment(answer.counted_at)}.` : "These figures may be old.";
  const why = (server.failure ? "" : failure?.message) ?? answer.stale ?? "Newer ones are being worked out.";
  return [`${from} ${why}`, failure?.detail];
}

/** Show a panel whose answer is HTML. The server draws it as it does a report, and escapes the names in it. */
export function drawPanel(node, panel) {
  if (!node.children.length) node.append(element("div", { role: "status" }), element("div", { className: "figures" }));
  const [notes, figures] = node.children;
  const { state } = panel;
  // While it loads it keeps its height, so that what stands below does not jump. Measuring costs a layout.
  if (state !== "loading") node.style.minHeight = "";
  else if (figures.hasChildNodes()) node.style.minHeight = `${node.offsetHeight}px`;
  node.dataset.state = state;
  node.ariaBusy = state === "loading";
  const said = remark(panel);
  fill(notes, [state, said], () => {
    if (state === "loading") return [element("p", { className: "empty working" }, "Working it out…")];
    if (!said) return [];
    const [sentence, detail, isLasting] = said;
    return [warning(sentence, detail), ...(isLasting ? [element("a", { href: "./" }, "Start again")] : [])];
  });
  const focused = figures.contains(document.activeElement) && document.activeElement.dataset.changes;
  const html = panel.answer?.html ?? "";
  fill(figures, html, () => [element("template", { innerHTML: html }).content]);
  if (focused && !figures.contains(document.activeElement)) linkTo(node, focused)?.focus({ preventScroll: true });
}

/** The panel's link that makes these changes to the address. */
export function linkTo(node, changes) {
  const plain = (text) => new URLSearchParams(text).toString();
  const isIt = (link) => plain(link.dataset.changes ?? link.getAttribute("href")) === plain(changes);
  return [...node.querySelectorAll("a[href]")].find(isIt);
}
