// The tab of boxes: their count and their tiles.
import { keep, kept, SCREEN_KEYS } from "./address.js";
import { byId, counted, keyTo, make } from "./dom.js";
import { buildFilters, matching, showFilters, tagOf } from "./filters.js";
import { thumbnail } from "./picture.js";
import { cardsOf, data, hasCard, live } from "./source.js";
import { countTicks, saveTicked, tickBox } from "./ticks.js";
import { openBox } from "./viewer.js";

const PAGE = live ? 48 : 120; // tiles are built a page at a time, so that thousands open at once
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
  return make("div", { className: "tile" }, open, card.tick && tickBox(card), badge);
}

async function showMore(count = PAGE) {
  const [among, numbers] = [shown, shown.slice(built, built + count)];
  built += numbers.length;
  const left = shown.length - built;
  Object.assign(byId("more"), { hidden: !left, textContent: `Show more (${counted(left)} left)` });
  const cards = await cardsOf(numbers);
  if (among !== shown) return [];
  const tiles = cards.map((card, index) => tile(card, numbers[index], among));
  byId("tiles").append(...tiles);
  byId("review").hidden = !byId("tiles").querySelector("input");
  byId("key").replaceChildren(...keyTo(byId("tiles")));
  return tiles;
}

function countText(all, held) {
  if (!data.entries.length) return "No box is listed yet. Explain one on a photo under Images.";
  if (!all) return "No box matches all of these filters. Clear one to see more.";
  const text = `${counted(all)} ${all === 1 ? "box" : "boxes"}`;
  if (held === all) return `${text}.`;
  return `${text}, of which this page holds ${counted(held)}. detexplain view shows them all.`;
}

export async function showGallery(filters) {
  const wanted = JSON.stringify([...filters].filter(([name]) => !SCREEN_KEYS.includes(name)));
  if (wanted === applied) return;
  applied = wanted;
  const numbers = matching(filters);
  [shown, built] = [numbers.filter(hasCard), 0];
  buildFilters();
  showFilters(filters);
  byId("count").textContent = countText(numbers.length, shown.length);
  byId("tiles").replaceChildren();
  await showMore(kept().built);
}

// A changed entry keeps its tile, so that the tile can take the focus back from the viewer.
async function showChangedEntry({ detail: number }) {
  const old = byId("tiles").children[shown.indexOf(number)];
  if (!old) {
    applied = null;
    return;
  }
  const [card] = await cardsOf([number]);
  old.querySelector(".badge")?.remove();
  old.append(tile(card, number, shown).querySelector(".badge") ?? "");
  buildFilters();
  showFilters(new URLSearchParams(JSON.parse(applied ?? "[]")));
}

if (byId("tiles")) {
  countTicks();
  addEventListener("entry", showChangedEntry);
  byId("save").onclick = saveTicked;
  byId("more").onclick = async () => {
    const tiles = showMore();
    keep({ built });
    (await tiles)[0]?.firstChild.focus();
  };
}
