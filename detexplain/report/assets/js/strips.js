// The pictures that prove each finding.
import { counted, make } from "./dom.js";
import { filtersOf, matching } from "./filters.js";
import { tile } from "./gallery.js";
import { cardsOf, data, hasCard } from "./source.js";
import { showCard } from "./viewer.js";

const STRIP = 6;

async function fillStrip(strip, address, opening = "") {
  const filters = filtersOf(new URLSearchParams(address.slice(1)));
  const all = matching(filters);
  const held = all.filter(hasCard);
  const cards = await cardsOf(held.slice(0, STRIP));
  if (!cards.length) return;
  // One box, or a sweep's first, is shown by its figures.
  const figures = (cards[0].figures ?? []).filter((figure) => figure.image);
  const isOne = figures.length > 0 && (all.length === 1 || (opening && !data.start.show));
  const tiles = isOne
    ? figures.slice(0, STRIP).map((figure) => tile(cards[0], held[0], held, figure))
    : cards.map((card, index) => tile(card, held[index], held));
  const link = make("a", { className: "boxes", href: address }, `See all ${counted(all.length)}`);
  const caption = isOne && opening ? `One box: ${cards[0].title}. ` : opening;
  const group = ["slice", "true class", "class"].map((name) => filters.get(name)).find(Boolean);
  const setting = filters.get("found with");
  const which = setting ? `Missed now, and found with ${setting}. ` : group && `Shown: ${group}. `;
  strip.replaceChildren(...tiles, all.length > 1 ? make("p", {}, caption, which, link) : "");
}

function showEvidence(buttons, index) {
  const group = [...buttons[index].parentElement.children];
  const first = buttons.indexOf(group[0]);
  const figures = group.map(({ firstChild: image, textContent }) => ({
    title: textContent,
    view: "The pictures",
    image: image.src,
    size: [image.naturalWidth, image.naturalHeight],
  }));
  const claim = buttons[index].closest(".finding, .panel").querySelector(".claim, figcaption");
  const [previous, next] = [first - 1, first + group.length];
  const card = {
    title: figures.map((figure) => figure.title).join(", and "),
    file: group.map((picture) => picture.dataset.file).join(" and "),
    lines: [claim.lastChild.textContent],
    figures,
  };
  showCard(card, {
    onStep: (by) =>
      buttons[by < 0 ? previous : next] && showEvidence(buttons, by < 0 ? previous : next),
    ends: [!buttons[previous], !buttons[next]],
  });
}

export async function showStrips() {
  for (const strip of document.querySelectorAll(".strip.evidence")) {
    const buttons = [...strip.querySelectorAll("button")];
    for (const [index, picture] of buttons.entries()) {
      picture.onclick = () => showEvidence(buttons, index);
    }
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
