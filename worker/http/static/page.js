// The page is drawn from two things: the address, and what the server last said. `update` does all of it.

import { FILTERS, SCOPE, chosen, completeLinks, followLinks, pin, queryString } from "./address.js";
import { connectControls, drawControls } from "./controls.js";
import { $, fill, guardDoubleClicks } from "./dom.js";
import { connectDownloads } from "./downloads.js";
import { pager } from "./pager.js";
import { Panel, drawPanel, linkTo } from "./panel.js";
import { drawStatus, server, takeTokens } from "./status.js";

const POLL_MS = 1000;

const panel = (route, ask) => new Panel(route, ask, draw);
const ofBundle = (...keys) => (chosen().bundle.length ? chosen(["bundle", ...keys]) : null);
const trend = (rank) => ({ ...chosen([...SCOPE, ...FILTERS]), rank });

const choices = panel("choices", () => chosen([...SCOPE, ...FILTERS, "rank", "cart", "bundle"]));
// By the id of the node that shows each.
const panels = {
  bundle: panel("bundle", () => ofBundle(...SCOPE, ...FILTERS, "every")),
  stores: panel("stores", () => ofBundle("view", "level", "window", ...FILTERS, "stores")),
  bundles: panel("list", () => chosen([...SCOPE, ...FILTERS, "rank", "page"])),
  suggestions: panel("cart", () => chosen([...SCOPE, "exclude", "cart", "by"])),
  rise: panel("trend", () => trend("rise")),
  fall: panel("trend", () => trend("fall")),
};
const all = [choices, ...Object.values(panels)];
const pagers = [pager($("bundles"), panels.bundles, "page"), pager($("stores"), panels.stores, "stores")];

let isPaused = false;
let opened = chosen().bundle;
let part = $(location.hash.slice(1)); // that a link points to, until the page has come to rest there

/** While it is paused the page takes in no new orders, but a new choice brings all panels to one commit. */
function update(follows = !isPaused) {
  if (server.status && !server.isLocked) for (const one of all) one.update(follows);
  draw();
}

function draw() {
  if (choices.answer?.pinned && !server.isLocked) {
    pin(choices.answer.pinned);
    return update();
  }
  drawStatus(all, choices, isPaused);
  drawControls(choices.answer);
  for (const [id, one] of Object.entries(panels)) drawPanel($(id), one);
  for (const drawPager of pagers) drawPager();
  completeLinks();
  drawOpened();
  // What stands above the part grows as it loads, so the browser's own jump to it would miss.
  part?.scrollIntoView();
  if (all.every((one) => one.state !== "loading")) part = null;
}

/** An opened bundle takes the place of the list. Closing it leads back to its row. */
function drawOpened() {
  const [before, now] = [opened, chosen().bundle];
  opened = now;
  $("bundle-card").hidden = !now.length;
  $("bundles-card").hidden = now.length > 0;
  fill($("bundle-heading"), panels.bundle.answer?.title ?? "Bundle");
  if (JSON.stringify(before) === JSON.stringify(now)) return;
  if (now.length) $("bundle-heading").focus();
  else linkTo($("bundles"), queryString({ bundle: before }))?.focus();
}

async function poll() {
  await server.poll();
  update();
}

guardDoubleClicks();
followLinks();
connectControls();
connectDownloads();
takeTokens(poll);
$("pause").onclick = () => {
  isPaused = !isPaused;
  update();
};
addEventListener("popstate", () => update(true));
for (const type of ["wheel", "touchmove", "keydown", "mousedown"]) addEventListener(type, () => (part = null));
// Figures grow old while a request hangs, or while the tab is hidden, and nothing else would say so.
document.addEventListener("visibilitychange", draw);
setInterval(draw, POLL_MS);

for (;;) {
  if (!document.hidden && !server.isLocked) await poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
