// Parts of the page that know nothing of bundles. Text goes in as text, never as markup.

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const name = (text) => element("bdi", {}, text);

/** Give a select these [value, text] choices. With only one there is nothing to choose, so it is hidden. */
export function offer(select, choices, chosen) {
  if (!choices.some(([value]) => value === chosen)) choices = [...choices, [chosen, chosen]];
  if (select.dataset.choices !== JSON.stringify(choices)) {
    select.dataset.choices = JSON.stringify(choices);
    select.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
  }
  if (select.value !== chosen) select.value = chosen;
  select.closest(".field").hidden = choices.length < 2;
}

/** Make an input a combobox. `search(text, signal)` gives {value, text, note}s, and `choose` takes a value. */
export function finder(input, search, choose) {
  const list = element("ul", { id: `${input.id}-list`, role: "listbox", hidden: true });
  let found = [], active = 0, request, searched;
  input.closest(".finder").append(list);
  Object.assign(input, { role: "combobox", ariaAutoComplete: "list", autocomplete: "off", spellcheck: false });
  input.setAttribute("aria-controls", list.id);

  function show(isOpen) {
    list.hidden = !isOpen;
    input.ariaExpanded = isOpen;
    found.forEach((_, n) => (list.children[n].ariaSelected = n === active));
    input.setAttribute("aria-activedescendant", isOpen && found.length ? list.children[active].id : "");
  }

  function close() {
    request?.abort();
    show(false);
  }

  function take(choice) {
    input.value = "";
    close();
    choose(choice.value);
  }

  async function look() {
    request?.abort();
    request = new AbortController();
    let nothing = "Nothing has that name.";
    try {
      found = await search(input.value, request.signal);
    } catch (error) {
      if (error.name === "AbortError") return;
      [found, nothing] = [[], error.message];
    }
    const options = found.map((choice, n) =>
      element("li", { id: `${list.id}-${n}`, role: "option", onclick: () => take(choice) },
        name(choice.text), element("small", {}, choice.note ?? "")));
    list.replaceChildren(...(found.length ? options : [element("li", { role: "option", ariaDisabled: true }, nothing)]));
    active = 0;
    show(true);
  }

  input.oninput = input.onclick = () => void (searched = look());
  input.onblur = close;
  list.onmousedown = (event) => event.preventDefault(); // keeps the focus in the input
  input.onkeydown = async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") close();
    if (event.key === "Enter" && !event.isComposing) {
      await searched; // or a quick typist would get a match for the first letters only
      if (!list.hidden && found.length) take(found[active]);
    }
    if (!step) return;
    event.preventDefault();
    if (list.hidden || !found.length) return void (searched = look());
    active = (active + step + found.length) % found.length;
    show(true);
  };
  show(false);
}

/** A part of the page that shows the answer to one request, and asks again without crowding the server. */
export class Panel {
  #request = null;
  #revision = null;
  #restUntil = 0;

  /** `load(signal)` gives the nodes to show. */
  constructor(node, load, shown = () => {}) {
    Object.assign(this, { node, load, shown });
  }

  /** The user has chosen something else, so what is on its way is of no use. */
  restart(revision) {
    this.#request?.abort();
    this.node.ariaBusy = true;
    this.#update(revision);
  }

  follow(revision) {
    if (revision !== this.#revision && !this.#request && performance.now() > this.#restUntil) this.#update(revision);
  }

  async #update(revision) {
    const request = (this.#request = new AbortController());
    const began = performance.now();
    let nodes;
    try {
      nodes = await this.load(request.signal);
      this.#revision = revision;
    } catch (error) {
      const willPass = ![400, 404].includes(error.status);
      this.#revision = willPass ? null : revision;
      // While the server is away, what was shown stays, and the banner says that it is old.
      if (this.node.ariaBusy === "true" || !willPass) nodes = [element("p", { className: "warning" }, error.message)];
    }
    if (request.signal.aborted) return;
    this.#request = null;
    this.#restUntil = performance.now() + 3 * (performance.now() - began);
    this.node.ariaBusy = false;
    const fresh = nodes && element("div", {}, ...nodes);
    if (fresh && !fresh.isEqualNode(this.node.firstChild)) this.node.replaceChildren(fresh);
    this.shown();
  }
}
