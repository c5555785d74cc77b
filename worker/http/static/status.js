// What the server last said of itself, and the header and notices that pass it on.

import { get, token } from "./api.js";
import { $, fill, moment, warning } from "./dom.js";

const STATUS_SECONDS = 5;
const SPARE_SECONDS = 20; // beyond a search's own limit: for waiting its turn, and for the network
const SILENT_MS = 3000;

export const server = {
  status: null, // the last answer of /v1/status
  heardAt: null,
  failure: null, // of the last request for it

  get isLocked() {
    return this.failure?.status === 401;
  },

  /** The time limit of every other request. */
  get seconds() {
    return this.status.max_seconds + SPARE_SECONDS;
  },

  async poll() {
    try {
      this.status = await get("status", {}, { seconds: STATUS_SECONDS });
      this.heardAt = Date.now();
      this.failure = null;
    } catch (failure) {
      this.failure = failure;
    }
  },
};

/** The colour of the light, and the word beside it. "Live" is said only if nothing speaks against it. */
function verdict(states, isPaused) {
  const { status, failure, heardAt } = server;
  if (!status) return ["", failure ? "Waiting" : "Loading"];
  if (failure || status.stale || states.includes("old")) return ["stale", "Not up to date"];
  if (states.includes("failed")) return ["stale", "Not all could be shown"];
  if (Date.now() > heardAt + SILENT_MS) return ["", "Checking"];
  if (states.includes("loading")) return ["", "Loading"];
  if (!status.live) return ["", "Read from a file"];
  if (isPaused) return ["", "Paused"];
  return [status.notices.length ? "noted" : "live", "Live"];
}

/** `pickers` is the panel of the controls, which has no place of its own to say why it failed. */
function notices(pickers) {
  const { status, failure, heardAt, isLocked } = server;
  if (isLocked) return [];
  if (!failure) return [...(status?.notices ?? []), ...lackOf(pickers)];
  const age = heardAt ? ` It last gave figures on ${moment(heardAt)}.` : "";
  return [{ text: failure.message + age, detail: failure.detail }];
}

/** A lasting failure is about the address, which the list explains too. */
function lackOf({ failure }) {
  if (!failure || failure.isLasting) return [];
  return [{ text: `The pickers could not be filled. ${failure.message}`, detail: failure.detail }];
}

export function drawStatus(panels, pickers, isPaused) {
  const { status, isLocked } = server;
  const said = notices(pickers);
  const [light, word] = verdict(panels.map((panel) => panel.state), isPaused);
  const counts = panels.map((panel) => panel.answer?.counted_at).filter(Boolean).map(Date.parse);
  $("freshness").className = light;
  fill($("freshness"), word);
  fill($("counted"), counts.length && !isLocked ? `Last count ${moment(Math.min(...counts))}` : "");
  fill($("source"), status?.source ?? "");
  fill($("notices"), said, () => said.map(({ text, detail }) => warning(text, detail)));
  fill($("pause"), isPaused ? "Resume" : "Pause");
  $("pause").hidden = !status?.live;
  document.title = status ? `${status.source} · iihum` : "iihum";
  $("main").hidden = isLocked || !status;
  drawLogin(isLocked);
}

function drawLogin(isLocked) {
  const isNew = isLocked && $("login").hidden;
  $("login").hidden = !isLocked;
  if (isNew) $("token").focus();
}

/** `proceed` asks the server again. */
export function takeTokens(proceed) {
  $("login").onsubmit = async (event) => {
    event.preventDefault();
    token.set($("token").value.trim());
    $("refused").hidden = true;
    await proceed();
    $("refused").hidden = !server.isLocked;
  };
}
