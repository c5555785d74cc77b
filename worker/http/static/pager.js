// Previous and Next under a long list. The page's number is the choice `key` in the address.

import { choose, chosen } from "./address.js";
import { element, fill } from "./dom.js";

/** Gives the function that draws it. `list` is the panel's node. */
export function pager(list, panel, key) {
  const number = () => panel.answer?.page ?? (Number(chosen()[key]) || 1);
  const button = (text, step) => {
    const made = element("button", { type: "button" }, text);
    made.onclick = () => {
      if (made.ariaDisabled === "true") return;
      choose({ [key]: number() + step > 1 ? number() + step : "" });
      if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
    };
    return made;
  };
  const [previous, place, next] = [button("Previous", -1), element("span", { role: "status" }), button("Next", 1)];
  const node = element("nav", { className: "pager", ariaLabel: "Pages", hidden: true }, previous, place, next);
  list.after(node);

  return () => {
    const { answer, state } = panel;
    if (state !== "loading") node.hidden = !(answer?.pages > 1);
    // Not `disabled`, which would take the keyboard's focus away.
    previous.ariaDisabled = number() === 1;
    next.ariaDisabled = Boolean(answer) && number() >= answer.pages;
    fill(place, answer?.rows ?? "");
  };
}
