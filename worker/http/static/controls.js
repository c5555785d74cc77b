// The pickers, filters and cart. They show the address at once; the server says what else could be chosen.

import { SCOPE, choose, chosen } from "./address.js";
import { get } from "./api.js";
import { $, element, fill, name } from "./dom.js";
import { finder } from "./finder.js";
import { server } from "./status.js";

const TOGETHER = "All together";
const CART = "#cart-card";

let offered = null; // the last answer of page/choices
let offeredFor = null; // the orders and the view that it describes
const names = new Map(); // of the items and categories in the address

const withOne = (key, value) => [...new Set([...chosen()[key], value])];
const without = (key, value) => chosen()[key].filter((other) => other !== value);
const subject = () => JSON.stringify([server.status?.origin, chosen().view]);
const isDescribed = () => offeredFor === subject();

function store() {
  if (!isDescribed()) return "";
  return (offered.stores?.is_fixed ? "" : chosen().stream) || TOGETHER;
}

/** Give a select its [value, text] choices. With only one there is nothing to choose, so it is hidden. */
function offer(id, choices, value) {
  const all = choices.some(([one]) => one === value) ? choices : [...choices, [value, value]];
  fill($(id), all, () => all.map(([one, text]) => new Option(text, one)));
  if ($(id).selectedOptions[0]?.value !== value) $(id).value = value;
  $(id).closest(".field").hidden = all.length < 2;
}

/** `words` has what to say before the names of each list in the address. */
function drawChips(id, input, words, part) {
  const chips = Object.entries(words).flatMap(([key, word]) =>
    chosen()[key].map((value) => ({ key, word, value, text: names.get(value) ?? value })));
  const chip = ({ key, word, value, text }) => {
    const onclick = () => {
      $(input).focus({ preventScroll: true });
      choose({ [key]: without(key, value) }, part);
    };
    return element("li", {}, element("button", { type: "button", title: "Remove", onclick }, word, name(text)));
  };
  fill($(id), chips, () => chips.map(chip));
}

function drawStores({ stores }) {
  $("stream").closest(".field").hidden = !stores;
  if (!stores) return;
  fill($("stream-label"), stores.noun);
  $("stream").disabled = stores.is_fixed;
  $("stream").title = stores.is_fixed ? "This view counts them all together." : "";
  if ($("stream").ariaExpanded !== "true" && $("stream").dataset.shown !== store()) {
    $("stream").value = $("stream").dataset.shown = store();
  }
}

function drawAcross({ columns, own }) {
  const across = chosen().across || (isDescribed() && own.across);
  $("across-field").hidden = !columns.length && !across;
  $("across").checked = Boolean(across);
  $("across").disabled = Boolean(across) && !chosen().across;
  const column = across || $("across-column").value || columns[0] || "";
  offer("across-column", columns.map((one) => [one, one]), column);
  fill($("across-words"), $("across-column").closest(".field").hidden ? `Only bundles across ${column}` : "Only bundles across");
}

/** `answer` is null while the choices for a new address are on their way. */
export function drawControls(answer) {
  if (answer) [offered, offeredFor] = [answer, subject()];
  for (const [value, text] of Object.entries(answer?.names ?? {})) names.set(value, text);
  drawChips("filters", "item-search", { include: "With ", exclude: "Without " });
  drawChips("cart", "cart-search", { cart: "" }, CART);
  $("by").value = chosen().by || "chance";
  $("every").value = chosen().every;
  if (!offered) return;
  const { view, level, window, rank } = chosen();
  offer("view", offered.views.map((one) => [one, one]), view || offered.view);
  offer("level", offered.levels, level.toLowerCase() || offered.own.level);
  offer("window", offered.periods, window);
  $("rank").value = rank || offered.own.rank;
  // A new view's figures may come first, and must not stand under the last view's defaults.
  for (const [id, given] of Object.entries({ view, level, window, rank })) {
    if (!given && !isDescribed()) $(id).selectedIndex = -1;
  }
  drawStores(offered);
  drawAcross(offered);
  fill($("own-filters"), answer?.own.filters ?? "");
  fill($("item-label"), offered.columns.length ? "Item or category" : "Item");
}

function connectFinder(id, route, parameters, take, resting) {
  const search = (q, signal) => get(`page/${route}`, { ...parameters(), q }, { seconds: server.seconds, signal });
  finder($(id), search, take, resting);
}

export function connectControls() {
  // The store, the filters and the cart outlast a change of view or level. A bundle is of one level.
  $("view").onchange = () => choose({ view: $("view").value, level: "", window: "", rank: "", bundle: [] });
  $("level").onchange = () => choose({ level: $("level").value, bundle: [] });
  for (const key of ["window", "rank", "every"]) $(key).onchange = () => choose({ [key]: $(key).value });
  $("by").onchange = () => choose({ by: $("by").value }, CART);
  $("across").onchange = () => choose({ across: $("across").checked ? $("across-column").value : "" });
  $("across-column").onchange = () => choose({ across: $("across-column").value });

  connectFinder("stream", "streams", () => chosen(SCOPE), ({ value }) => choose({ stream: value }), store);
  connectFinder("cart-search", "items", () => chosen(SCOPE), ({ value, text }) => {
    names.set(value, text);
    choose({ cart: withOne("cart", value) }, CART);
  });
  connectFinder("item-search", "filters", () => chosen(SCOPE), ({ value, text }) => {
    const [key, other] = $("filter").value === "include" ? ["include", "exclude"] : ["exclude", "include"];
    names.set(value, text);
    choose({ [key]: withOne(key, value), [other]: without(other, value) });
  });
}
