// Saves what is on screen. A plain link would do, but it could not send the token.

import { FILTERS, SCOPE, chosen } from "./address.js";
import { get } from "./api.js";
import { element, warning } from "./dom.js";
import { server } from "./status.js";

const KEYS = {
  list: [...SCOPE, ...FILTERS, "rank"],
  partners: [...SCOPE, ...FILTERS],
  bundle: [...SCOPE, ...FILTERS, "bundle", "every"],
};

async function read(response) {
  const [, name] = /filename\*=UTF-8''(.+)/.exec(response.headers.get("Content-Disposition"));
  return { download: decodeURIComponent(name), href: URL.createObjectURL(await response.blob()) };
}

async function download(button) {
  const { what } = button.parentElement.dataset;
  const outcome = button.closest(".card").querySelector(".outcome");
  const parameters = { ...chosen(KEYS[what]), format: button.value };
  button.ariaBusy = true;
  outcome.replaceChildren(element("p", { className: "note" }, "Preparing the download…"));
  try {
    const file = await get(`page/${what}-file`, parameters, { seconds: 3 * server.seconds, read });
    element("a", file).click();
    setTimeout(() => URL.revokeObjectURL(file.href), 60_000);
    outcome.replaceChildren();
  } catch (failure) {
    outcome.replaceChildren(warning(`The download failed. ${failure.message}`, failure.detail));
  }
  button.ariaBusy = false;
}

export function connectDownloads() {
  for (const button of document.querySelectorAll(".downloads button")) {
    button.onclick = () => button.ariaBusy === "true" || download(button);
  }
}
