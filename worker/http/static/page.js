// The page. All that the user has chosen is in the address, and the page is drawn from that.

import { Refusal, get, getJson, queryString, token } from "./api.js";
import { Panel, element, finder, name, offer } from "./widgets.js";

const POLL_MS = 1000;
const FIRST_ROWS = 20; // as in page.css
const TREND_ROWS = 5;
const LISTS = ["include", "exclude", "cart"];
const UNITS = { s: "second", m: "minute", h: "hour", d: "day", w: "week" };

const $ = (id) => document.getElementById(id);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const time = (moment) => new Date(moment).toLocaleTimeString([], { timeStyle: "medium" });

let chosen, offered, streams, periods, status, isPaused = false, answeredAt = null;
const labels = new Map();
const labelOf = (item) => labels.get(item) || item;

function readAddress() {
  const given = new URLSearchParams(location.search);
  const single = ["view", "stream", "level", "window", "rank", "by"].map((key) => [key, given.get(key) ?? ""]);
  chosen = Object.fromEntries([...single, ...LISTS.map((key) => [key, given.getAll(key)])]);
}

function choose(changes) {
  history.pushState(null, "", `?${queryString({ ...chosen, ...changes })}`);
  restart();
}

const view = () => offered.views.find((one) => one.name === chosen.view) ?? offered.views[0];
const rank = () => chosen.rank || view().query.rank || "utility";
const stream = () => chosen.stream || streams.streams[0] || "";
const scope = () => ({ view: chosen.view, stream: stream(), level: chosen.level, window: chosen.window });
const period = () => periods.find((one) => (one.window ?? "") === chosen.window);
const compared = () => (period() ? period().compared : chosen.window);

/** "7d" as "7 days", and "5000" as "5,000 orders". */
function spell(window) {
  const [, number, unit] = /^([\d.]+)(.?)$/.exec(window) ?? [];
  return number ? count(Number(number), UNITS[unit] ?? "order").replace(/^1 /, "") : window;
}

function question(ranking) {
  const window = ["rise", "fall"].includes(ranking) ? compared() : chosen.window;
  const [include, exclude] = ["include", "exclude"].map((key) => chosen[key]);
  // A view's own filters stay: a parameter that is given replaces the view's.
  const both = (key, added) => (added.length ? [...(view().query[key] ?? []), ...added] : []);
  const isOwn = ranking === (view().query.rank ?? "utility") && !include.length && !exclude.length;
  return {
    ...scope(), window, rank: isOwn ? "" : ranking,
    include: both("include", include).filter((item) => !exclude.includes(item)),
    exclude: both("exclude", exclude).filter((item) => !include.includes(item)),
  };
}

/** The server draws tables, for this page as for a report, and escapes the names in them. */
async function table(parameters, signal) {
  const template = document.createElement("template");
  template.innerHTML = await (await get("table", parameters, signal)).text();
  return [template.content];
}

async function trend(ranking, signal) {
  if (!compared()) return [element("p", { className: "empty" }, "There is no earlier period to compare with.")];
  return table({ ...question(ranking), rank: ranking, top_k: TREND_ROWS }, signal);
}

function reason({ because, support, confidence }) {
  if (!because.length) return [`A best seller, in ${count(support, "order")}`];
  const share = confidence.toLocaleString("en", { style: "percent", maximumSignificantDigits: 2 });
  const items = because.flatMap((item) => [" and ", name(labelOf(item))]).slice(1);
  return [`In ${share} of orders with `, ...items, ` (${count(support, "order")})`];
}

async function suggestions(signal) {
  const parameters = { ...scope(), item: chosen.cart, by: chosen.by, exclude: chosen.exclude };
  const [answer] = await Promise.all([getJson("recommendations", parameters, signal), learnLabels(chosen.cart)]);
  const unknown = answer.unknown.map((item) =>
    element("p", { className: "warning" }, "No order here holds ", name(labelOf(item)), "."));
  const uncounted = [
    answer.waiting && `${count(answer.waiting, "more order")} ${answer.waiting === 1 ? "is" : "are"} not counted yet.`,
    answer.missing && `Orders are missing: ${answer.missing}.`,
  ].filter(Boolean).map((sentence) => element("p", { className: "warning" }, sentence));
  const rows = answer.recommendations.map((one) =>
    element("li", {}, name(one.label || one.item), element("p", {}, ...reason(one))));
  return [...uncounted, ...unknown, rows.length ? element("ol", {}, ...rows) : element("p", { className: "empty" }, "Nothing to suggest.")];
}

function drawMore() {
  const bundles = $("bundles").querySelectorAll("tbody th").length;
  $("more").hidden = bundles <= FIRST_ROWS;
  $("more").textContent = $("bundles").classList.contains("whole") ? "Show fewer" : `Show all ${count(bundles, "bundle")}`;
}

const panels = [
  new Panel($("bundles"), (signal) => table(question(rank()), signal), drawMore),
  new Panel($("suggestions"), suggestions),
  new Panel($("rise"), (signal) => trend("rise", signal)),
  new Panel($("fall"), (signal) => trend("fall", signal)),
];

async function findItems(q, signal, limit = 8) {
  const { items } = await getJson("items", { ...scope(), q, limit }, signal);
  for (const { item, label } of items) labels.set(item, label);
  return items.map(({ item, support }) => ({ value: item, text: labelOf(item), note: count(support, "order") }));
}

async function findStreams(q, signal) {
  const found = await getJson("streams", { view: chosen.view, q, limit: 8 }, signal);
  return found.streams.map((one) => ({ value: one, text: one }));
}

/** An address names items by their codes. Without a label, the code will do. */
const learnLabels = (items) =>
  Promise.allSettled(items.filter((item) => !labels.has(item)).map((item) => findItems(item, undefined, 1)));

function chips(list, input, kinds) {
  const buttons = Object.entries(kinds).flatMap(([key, word]) => chosen[key].map((item) => {
    const onclick = () => (input.focus(), choose({ [key]: chosen[key].filter((other) => other !== item) }));
    return element("button", { type: "button", title: "Remove", onclick }, word, name(labelOf(item)));
  }));
  list.replaceChildren(...buttons.map((button) => element("li", {}, button)));
}

function drawPickers() {
  const level = view().level ?? "";
  const lengths = periods.map(({ window }) => [window ?? "", window ?? view().window]);
  offer($("view"), offered.views.map((one) => [one.name, one.name]), chosen.view || view().name);
  offer($("stream"), streams.streams.map((one) => [one, one]), stream());
  offer($("level"), offered.levels.map((one) => [one, one]), chosen.level || level || offered.levels[0]);
  offer($("window"), lengths.map(([value, length]) => [value, length ? `Last ${spell(length)}` : "All orders"]), chosen.window);
  $("stream-finder").hidden = streams.count <= streams.streams.length;
  const sentence = compared() ? `The last ${spell(compared())}, against the ${spell(compared())} before.` : "";
  for (const line of document.querySelectorAll(".compared")) line.textContent = sentence;
}

function drawChoices() {
  $("rank").value = rank();
  $("by").value = chosen.by || "chance";
  chips($("filters"), $("item-search"), { include: "With ", exclude: "Without " });
  chips($("cart"), $("cart-search"), { cart: "" });
}

function drawStatus(trouble) {
  const isStale = Boolean(trouble && answeredAt);
  const isLive = status?.live && !trouble && !isPaused;
  $("trouble").hidden = !trouble;
  if ($("trouble").textContent !== (trouble ?? "")) $("trouble").textContent = trouble ?? "";
  $("freshness").className = isStale ? "stale" : isLive ? "live" : "";
  const counted = status?.counted_at ? `, last count ${time(status.counted_at)}` : "";
  const word = isStale ? "Not up to date" : isPaused ? "Paused" : "Live";
  $("freshness").textContent = !answeredAt ? "Waiting" : status.live || isStale ? word + counted : "Read from a file";
  $("pause").hidden = !status?.live;
  $("pause").textContent = isPaused ? "Resume" : "Pause";
}

async function loadOffers() {
  offered = await getJson("views");
  streams = await getJson("streams", { view: view().name, limit: 500 });
  // If the address names a stream that is gone, the panels say so.
  const unless404 = (error) => (error.status === 404 ? { periods: [] } : Promise.reject(error));
  ({ periods } = await getJson("periods", { view: view().name, stream: stream() }).catch(unless404));
}

let mustRestart = true, wake = () => {};

function restart() {
  readAddress();
  mustRestart = true;
  wake();
}

async function update() {
  const latest = await getJson("status");
  const isChanged = latest.revision !== status?.revision;
  const asked = chosen;
  if (mustRestart || (isChanged && !isPaused)) await loadOffers();
  if (asked !== chosen) return; // the next round starts at once
  if (!isPaused || mustRestart) status = latest;
  answeredAt = Date.now();
  $("source").textContent = status.source;
  document.title = `${status.source} · iihum`;
  $("login").hidden = true;
  document.querySelector("main").hidden = false;
  drawStatus(latest.stale);
  drawPickers();
  if (mustRestart) {
    mustRestart = false;
    drawChoices();
    for (const panel of panels) panel.restart(status.revision);
    const named = LISTS.flatMap((key) => chosen[key]);
    if (named.some((item) => !labels.has(item))) learnLabels(named).then(drawChoices);
  } else if (!isPaused) {
    for (const panel of panels) panel.follow(status.revision);
  }
}

function askForToken() {
  document.querySelector("main").hidden = true;
  $("login").hidden = false;
  $("refused").hidden = !token.get();
  $("token").focus();
  drawStatus(null);
}

async function download(button) {
  const { format } = button.dataset;
  button.disabled = true;
  try {
    const file = await (await get("patterns", { ...question(rank()), format })).blob();
    const link = element("a", { href: URL.createObjectURL(file), download: `bundles.${format}` });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  } catch (error) {
    alert(`The download failed. ${error.message}`);
  }
  button.disabled = false;
  button.focus();
}

const added = (key, item) => [...new Set([...chosen[key], item])];
const noItems = Object.fromEntries(LISTS.map((key) => [key, []]));

$("view").onchange = () => {
  const next = offered.views.find((one) => one.name === $("view").value);
  const items = (next.level ?? "") === (chosen.level || (view().level ?? "")) ? {} : noItems;
  choose({ view: next.name, stream: next.total === view().total ? chosen.stream : "", level: "", window: "", rank: "", ...items });
};
$("level").onchange = () => choose({ level: $("level").value, ...noItems });
for (const key of ["stream", "window", "rank", "by"]) $(key).onchange = () => choose({ [key]: $(key).value });
finder($("stream-search"), findStreams, (value) => choose({ stream: value }));
finder($("cart-search"), findItems, (item) => choose({ cart: added("cart", item) }));
finder($("item-search"), findItems, (item) => {
  const [key, other] = $("filter").value === "include" ? ["include", "exclude"] : ["exclude", "include"];
  choose({ [key]: added(key, item), [other]: chosen[other].filter((one) => one !== item) });
});
for (const button of document.querySelectorAll("[data-format]")) button.onclick = () => download(button);
$("more").onclick = () => ($("bundles").classList.toggle("whole"), drawMore());
$("pause").onclick = () => ((isPaused = !isPaused), wake());
$("login").onsubmit = (event) => (event.preventDefault(), token.set($("token").value.trim()), restart());
window.onpopstate = restart;
document.onvisibilitychange = () => wake();

readAddress();
for (;;) {
  const woken = new Promise((resolve) => (wake = resolve));
  let isLocked = false;
  try {
    await update();
  } catch (error) {
    if (!(error instanceof Refusal)) reportError(error);
    isLocked = error.status === 401;
    const age = answeredAt ? ` What you see is from ${time(answeredAt)}.` : "";
    isLocked ? askForToken() : drawStatus(error.message + age);
  }
  if (!isLocked && !document.hidden) setTimeout(wake, POLL_MS);
  await woken;
}
