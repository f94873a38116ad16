// The pictures that prove each finding.
import { openScreen, state, stepScreen } from "./address.js";
import { counted, keyTo, make } from "./dom.js";
import { filtersOf, matching } from "./filters.js";
import { tile } from "./gallery.js";
import { cardsOf, data, hasCard } from "./source.js";
import { showCard } from "./viewer.js";

const STRIP = 6;

async function fillStrip(strip, address, opening = "") {
  const filters = filtersOf(new URLSearchParams(address.slice(1)));
  const all = matching(filters);
  const held = all.filter(hasCard);
  const link = make("a", { className: "boxes", href: address }, `See all ${counted(all.length)}`);
  // The finding on near-duplicates has its own pictures of the first pairs.
  if (strip.parentElement.matches(".finding:has(.pair)")) return strip.append(make("p", {}, link));
  const cards = await cardsOf(held.slice(0, STRIP));
  if (!cards.length) return;
  // One box, or a sweep's first, is shown by its figures.
  const figures = (cards[0].figures ?? []).filter((figure) => figure.image);
  const isOne = figures.length > 0 && (all.length === 1 || (opening && !data.start.show));
  const tiles = isOne
    ? figures.slice(0, STRIP).map((figure) => tile(cards[0], held[0], held, figure))
    : cards.map((card, index) => tile(card, held[index], held));
  const caption = isOne && opening ? `One box: ${cards[0].title}. ` : opening;
  const group = ["slice", "true class", "class"].map((name) => filters.get(name)).find(Boolean);
  const setting = filters.get("found with");
  const which = setting ? `Found only with ${setting}. ` : group && `Shown: ${group}. `;
  strip.replaceChildren(...tiles);
  const words = all.length > 1 && make("span", {}, caption, which, link);
  strip.append(make("p", { className: "legend" }, words, ...keyTo(strip)));
}

// The findings' own pictures, in groups that are shown together, such as a pair of near-duplicates.
const pictureGroups = [...document.querySelectorAll(".strip.evidence > div:has(button)")];

export async function showAddressedPicture() {
  const number = +state().get("picture");
  const group = pictureGroups[number];
  if (!group) return stepScreen({});
  const buttons = [...group.children];
  await Promise.all(buttons.map(({ firstChild: image }) => image.decode()));
  if (state().get("picture") !== `${number}`) return;
  const figures = buttons.map(({ firstChild: image, textContent }) => ({
    title: textContent,
    view: "The pictures",
    image: image.src,
    size: [image.naturalWidth, image.naturalHeight],
  }));
  const claim = group.closest(".finding, .panel, section").querySelector(".claim, figcaption, p");
  const files = buttons.map((picture) => picture.dataset.file);
  const card = {
    title: figures.map((figure) => figure.title).join(", and "),
    file: files.join(" and "),
    files,
    lines: claim ? [claim.lastChild.textContent] : [],
    figures,
  };
  const isBeside = (by) => pictureGroups[number + by]?.parentElement === group.parentElement;
  showCard(card, {
    onStep: (by) => isBeside(by) && stepScreen({ picture: number + by }),
    ends: [!isBeside(-1), !isBeside(1)],
  });
}

export async function showStrips() {
  for (const [number, group] of pictureGroups.entries()) {
    for (const picture of group.children) picture.onclick = () => openScreen({ picture: number });
  }
  for (const strip of document.querySelectorAll(".strip[data-boxes]")) {
    await fillStrip(strip, strip.dataset.boxes);
  }
  const lead = document.querySelector(".lead .finding") ?? document.querySelector(".lead");
  if (!lead.querySelector(".strip button") && data.entries.length) {
    const strip = make("div", { className: "strip" });
    lead.after(strip);
    await fillStrip(strip, "#tab=Boxes", "Some of this run's boxes. ");
  }
}
