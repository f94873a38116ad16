// The tab of boxes: their count and their tiles.
import { byId, counted, make } from "./dom.js";
import { buildFilters, matching, showFilters, tagOf } from "./filters.js";
import { thumbnail } from "./picture.js";
import { cardsOf, hasCard, live } from "./source.js";
import { countTicks, saveTicked, tickBox } from "./ticks.js";
import { openBox } from "./viewer.js";

const PAGE = live ? 48 : 120; // tiles are built a page at a time, so that thousands open at once
const STYLES = { predicted: "the model's box", true: "label", other: "another box" };
let shown = []; // the numbers of the matching boxes that have a card
let applied = null; // the filters that the tiles were built for
let built = 0;

export const shownBoxes = () => shown;

export function tile(card, number, among, figure) {
  const caption = make("span", { className: "caption" }, figure?.title ?? card.title);
  const open = make("button", { type: "button" }, thumbnail(card, figure), caption);
  open.onclick = () => openBox(number, among, figure && (figure.view || figure.title));
  const evidence = !figure && tagOf(number, "evidence");
  const badge = evidence && make("span", { className: "badge" }, evidence);
  return make("div", { className: "tile" }, open, card.row && tickBox(card), badge);
}

async function showMore() {
  const [among, numbers] = [shown, shown.slice(built, built + PAGE)];
  built += numbers.length;
  const left = shown.length - built;
  Object.assign(byId("more"), { hidden: !left, textContent: `Show more (${counted(left)} left)` });
  const cards = await cardsOf(numbers);
  if (among !== shown) return [];
  const tiles = cards.map((card, index) => tile(card, numbers[index], among));
  byId("tiles").append(...tiles);
  byId("review").hidden = !byId("tiles").querySelector("input");
  const styles = Object.entries(STYLES).filter(([style]) =>
    byId("tiles").querySelector(`.${style}`),
  );
  byId("key").replaceChildren(
    ...styles.map(([style, name]) => make("span", { className: `key ${style}` }, name)),
  );
  return tiles;
}

function countText(all, held) {
  if (!all) return "No box matches all of these filters. Clear one to see more.";
  const text = `${counted(all)} ${all === 1 ? "box" : "boxes"}`;
  if (held === all) return `${text}.`;
  return `${text}, of which this page holds ${counted(held)}. detexplain view shows them all.`;
}

export async function showGallery(filters) {
  const wanted = JSON.stringify([...filters].filter(([name]) => name !== "box"));
  if (wanted === applied) return;
  applied = wanted;
  const numbers = matching(filters);
  [shown, built] = [numbers.filter(hasCard), 0];
  showFilters(filters);
  byId("count").textContent = countText(numbers.length, shown.length);
  byId("tiles").replaceChildren();
  await showMore();
}

if (byId("tiles")) {
  buildFilters();
  countTicks();
  byId("more").onclick = async () => (await showMore())[0]?.firstChild.focus();
  byId("save").onclick = saveTicked;
}
