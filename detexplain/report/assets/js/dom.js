// Labels and file names are users' text: they reach the page as text nodes only.

export const byId = (id) => document.getElementById(id);
export const counted = (count) => count.toLocaleString("en");

export function make(name, properties = {}, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const button = (text, onclick) => make("button", { type: "button", onclick }, text);

export const paragraphs = (lines, className = "") =>
  (lines ?? []).map((line) => make("p", { className }, line));

export function commandRow(command) {
  if (!command) return null;
  // It wraps after a slash, and never within a flag.
  const parts = command
    .split(/((?<= )--[a-z-]+)|(?<=\/)/)
    .filter(Boolean)
    .flatMap((part) => [
      make("span", { className: /^--/.test(part) ? "flag" : "" }, part),
      make("wbr"),
    ]);
  const copy = make("button", { type: "button" }, "Copy");
  return make("div", { className: "command" }, copy, make("code", {}, ...parts));
}

export async function copyCommand({ target }) {
  if (!target.matches(".command button")) return;
  const code = target.nextElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    target.textContent = "Press Ctrl-C";
  }
}

// A message lies over the bottom of the window, so that it is in view wherever the reader is.
export function showTrouble(text) {
  const notice = byId("trouble");
  notice.firstElementChild.textContent = text;
  notice.hidden = !text;
  if (text) (document.querySelector("dialog[open]") ?? document.body).append(notice);
}

const STYLE_NAMES = {
  predicted: "the model's box",
  true: "label",
  other: "another box",
  cue: "the region that was tested",
};

// Names the colours of the boxes that are drawn within an element.
export const keyTo = (element) =>
  Object.entries(STYLE_NAMES)
    .filter(([style]) => element.querySelector(`.box.${style}`))
    .map(([style, name]) => make("span", { className: `key ${style}` }, name));

byId("trouble").lastElementChild.onclick = () => showTrouble("");
