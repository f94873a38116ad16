// Which boxes match an address, and the controls that offer only what would change that.
import { go, SCREEN_KEYS, state } from "./address.js";
import { byId, counted, make } from "./dom.js";
import { data, tagNumberOf } from "./source.js";

const tagNames = () => [...new Set(data.tags.map(([name]) => name))];
const CONTROLS = ["least", "most", "order"];
// These serve links, and are offered only to be undone.
const FOR_LINKS = ["sample", "result", "found with"];
if (!tagNames().includes("video")) FOR_LINKS.push("trouble");
const selects = new Map();

// The page's own first filters hold until the reader sets one.
export function filtersOf(address) {
  const isSet = [...tagNames(), ...CONTROLS, "all"].some((name) => address.has(name));
  return isSet ? address : new URLSearchParams([...Object.entries(data.start), ...address]);
}

export function matching(filters, without = null) {
  const wanted = [...filters]
    .filter(([name, value]) => value && name !== without)
    .filter(([name]) => ![...CONTROLS, ...SCREEN_KEYS, "tab", "all"].includes(name))
    .map(tagNumberOf);
  const [least, most] = [filters.get("least"), filters.get("most")];
  const isInRange = (confidence) =>
    !(least || most) || (confidence !== null && confidence >= +least && confidence <= +(most || 2));
  const numbers = [...data.entries.keys()].filter(
    (number) =>
      wanted.every((tag) => data.entries[number].includes(tag)) &&
      isInRange(data.confidences[number]),
  );
  // A random sample is listed in its own order, since a part of it is random only from the start.
  if (filters.get("show") === "random sample")
    return numbers.sort((a, b) => data.ranks[a] - data.ranks[b]);
  const way = { up: 1, down: -1 }[filters.get("order")];
  const confidence = (number) => data.confidences[number] ?? (way > 0 ? 2 : -1);
  return way ? numbers.sort((a, b) => way * (confidence(a) - confidence(b))) : numbers;
}

export function tagOf(number, name) {
  return data.entries[number].map((tag) => data.tags[tag]).find((tag) => tag[0] === name)?.[1];
}

export function showFilters(filters) {
  for (const [name, select] of selects) {
    const [chosen, counts] = [filters.get(name) ?? "", new Map()];
    const others = matching(filters, name);
    for (const tag of others.flatMap((number) => data.entries[number])) {
      const [tagName, value] = data.tags[tag];
      if (tagName === name) counts.set(value, (counts.get(value) ?? 0) + 1);
    }
    const narrows = [...counts.values()].some((count) => count < others.length);
    if (chosen && !counts.has(chosen)) counts.set(chosen, 0);
    const options = [...counts.keys()]
      .sort()
      .map((value) => new Option(`${value} (${counted(counts.get(value))})`, value));
    select.replaceChildren(new Option("all", ""), ...options);
    select.value = chosen;
    select.parentElement.hidden = !chosen && (!narrows || FOR_LINKS.includes(name));
  }
  const hasConfidence = matching(filters).some((number) => data.confidences[number] !== null);
  for (const name of CONTROLS) {
    byId(name).value = filters.get(name) ?? "";
    byId(name).parentElement.hidden = !hasConfidence && !filters.get(name);
  }
}

export function buildFilters() {
  const set = (name, control) => () =>
    go({ [name]: control.value, tab: "Boxes" }, { from: filtersOf(state()) });
  for (const name of tagNames().filter((name) => !selects.has(name))) {
    const select = make("select", { name });
    select.onchange = set(name, select);
    selects.set(name, select);
    byId("least").parentElement.before(make("label", {}, name, select));
  }
  for (const name of CONTROLS) byId(name).onchange = set(name, byId(name));
  byId("clear").onclick = () => go({ tab: "Boxes", all: "" }, { from: new URLSearchParams() });
}
