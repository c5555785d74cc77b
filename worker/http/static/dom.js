// Small helpers for the document. Text goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A name of the shop's, which may run from right to left. */
export const name = (text) => element("bdi", {}, text);

export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });

const drawnFrom = new WeakMap();

/** Fill a node, unless it was last filled from the same data. So focus stays, and nothing is read aloud twice. */
export function fill(node, data, makeChildren = () => [data]) {
  const key = JSON.stringify(data);
  if (drawnFrom.get(node) === key) return;
  drawnFrom.set(node, key);
  node.replaceChildren(...makeChildren());
}

/** A sentence for the reader, and folded under it any detail for whoever runs the server. */
export function warning(sentence, detail) {
  const folded = detail ? [element("details", {}, element("summary", {}, "Details"), detail)] : [];
  return element("div", { className: "warning" }, sentence, ...folded);
}

/** A first click may take away what was clicked. The second must not fall on what lay under it. */
export function guardDoubleClicks() {
  let first = null;
  for (const type of ["mousedown", "click"]) {
    const guard = (event) => {
      if (event.detail <= 1) first = event.target;
      else if (event.target !== first) {
        event.preventDefault();
        event.stopPropagation();
      }
    };
    document.addEventListener(type, guard, { capture: true });
  }
}
