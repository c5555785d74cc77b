// A text field that offers what matches it, for the mouse and the keyboard.

import { element, name } from "./dom.js";

/**
 * `search(text, signal)` gives `found`, a list of {value, text, note}, and how many `more` match.
 * `take` gets the one that is picked. While nobody types, the field shows `resting()`.
 */
export function finder(input, search, take, resting = () => "") {
  const list = element("ul", { id: `${input.id}-list`, role: "listbox", hidden: true, tabIndex: -1 });
  let found = [];
  let active = 0;
  let request, searched;
  input.closest(".finder").append(list);
  Object.assign(input, { role: "combobox", ariaAutoComplete: "list", autocomplete: "off", spellcheck: false });
  input.setAttribute("aria-controls", list.id);

  function show(isOpen) {
    const option = isOpen && found.length ? list.children[active] : null;
    list.hidden = !isOpen;
    input.ariaExpanded = isOpen;
    found.forEach((_, n) => (list.children[n].ariaSelected = n === active));
    input.setAttribute("aria-activedescendant", option?.id ?? "");
    option?.scrollIntoView({ block: "nearest" });
  }

  function close() {
    request?.abort();
    show(false);
    input.value = resting();
  }

  function pick(choice) {
    take(choice);
    close();
    input.select();
  }

  function offer(choices, remark) {
    const option = (choice, n) =>
      element("li", { id: `${list.id}-${n}`, role: "option", onclick: () => pick(choice) },
        name(choice.text), element("small", {}, choice.note));
    const remarks = remark ? [element("li", { role: "option", ariaDisabled: true }, remark)] : [];
    list.replaceChildren(...choices.map(option), ...remarks);
    [found, active] = [choices, 0];
    show(true);
  }

  async function look() {
    request?.abort();
    const { signal } = (request = new AbortController());
    const waiting = setTimeout(() => signal.aborted || offer([], "Searching…"), 300);
    try {
      const answer = await search(input.value === resting() ? "" : input.value, signal);
      const more = answer.more ? `${answer.more.toLocaleString("en")} more match. Type to narrow them down.` : "";
      if (!signal.aborted) offer(answer.found, answer.found.length ? more : "Nothing has that name.");
    } catch (failure) {
      if (!signal.aborted) offer([], failure.message);
    }
    clearTimeout(waiting);
  }

  input.oninput = () => void (searched = look());
  input.onclick = () => {
    if (input.value === resting()) input.select();
    searched = look();
  };
  input.onfocus = () => input.select();
  input.onblur = close;
  list.onmousedown = (event) => event.preventDefault(); // keeps the focus in the input
  input.onkeydown = async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") close();
    if (event.key === "Enter" && !event.isComposing) {
      await searched; // or a quick typist would get a match for the first letters only
      if (!list.hidden && found.length) pick(found[active]);
    }
    if (!step) return;
    event.preventDefault();
    if (list.hidden || !found.length) return void (searched = look());
    active = (active + step + found.length) % found.length;
    show(true);
  };
  show(false);
}
