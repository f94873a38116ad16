// Labels and file names are users' text: they reach the page as text nodes only.
"use strict";

const PAGE = 24; // cards are built a page at a time, so that hundreds open at once
const byId = (id) => document.getElementById(id);
const { photos, cards } = JSON.parse(byId("data").textContent);
const matrixButtons = [...document.querySelectorAll(".matrix button")];
let chosenPair = null;
let matching = [];

function setText(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

function setList(list, lines) {
  list.replaceChildren(
    ...lines.filter(Boolean).map((textContent) => Object.assign(document.createElement("li"), { textContent })),
  );
}

function placeBox(element, xyxy, [width, height]) {
  const inset = [xyxy[1] / height, 1 - xyxy[2] / width, 1 - xyxy[3] / height, xyxy[0] / width];
  element.style.inset = inset.map((share) => `${100 * Math.max(share, 0)}%`).join(" ");
}

function offerZoom(button, stage, [x0, y0, x1, y1], [width, height]) {
  const zoom = Math.min(0.5 / Math.max((x1 - x0) / width, (y1 - y0) / height), 8);
  const origin = [(x0 + x1) / 2 / width, (y0 + y1) / 2 / height];
  stage.style.transformOrigin = origin.map((share) => `${100 * share}%`).join(" ");
  button.hidden = zoom < 2;
  button.addEventListener("click", () => {
    const on = button.getAttribute("aria-pressed") === "false";
    button.setAttribute("aria-pressed", on);
    stage.style.setProperty("--zoom", on ? zoom : 1);
  });
}

function buildCard(card) {
  const article = byId("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => article.querySelector(selector);
  const [width, height] = card.size;
  setText(part("h3"), card.title);
  setText(part(".source"), [card.type, card.source].filter(Boolean).join(" · "));
  setText(part(".question"), card.question);
  setText(part(".outcome"), card.outcome);
  part(".outcome").classList.toggle("succeeded", Boolean(card.succeeded));
  Object.assign(part(".photo"), { src: photos[card.photo], alt: `Photo with the box of ${card.title}` });
  Object.assign(part(".view").style, { aspectRatio: `${width} / ${height}`, maxWidth: `${(420 * width) / height}px` });
  for (const kind of ["predicted", "truth"]) {
    part(`.box.${kind}`).hidden = part(`.key.${kind}`).hidden = !card[kind];
    if (card[kind]) placeBox(part(`.box.${kind}`), card[kind], card.size);
  }
  offerZoom(part(".zoom"), part(".stage"), card.predicted ?? card.truth, card.size);

  const tabs = card.layers.map((layer, index) => {
    const tab = Object.assign(document.createElement("button"), { type: "button", textContent: layer.title });
    tab.addEventListener("click", () => showLayer(index));
    return tab;
  });
  function showLayer(index) {
    const layer = card.layers[index];
    const command = layer.command ?? card.command;
    tabs.forEach((tab, other) => tab.setAttribute("aria-pressed", other === index));
    part(".layer").src = layer.image;
    for (const scale of ["plain", "signed"]) part(`.scale.${scale}`).hidden = layer.scale !== scale;
    setList(part(".lines"), layer.lines ?? card.lines ?? []);
    setList(part(".warnings"), layer.warnings ?? card.warnings ?? []);
    setText(part("code"), command);
    part("details").hidden = !command;
  }
  part(".tabs").append(...tabs);
  showLayer(0);
  return article;
}

function showMore() {
  const shown = byId("cards").children.length;
  const added = matching.slice(shown, shown + PAGE).map(buildCard);
  byId("cards").append(...added);
  byId("more").hidden = shown + PAGE >= matching.length;
  return added;
}

function applyFilters() {
  const [type, label, least] = [byId("type").value, byId("label").value, Number(byId("confidence").value)];
  const pair = chosenPair?.dataset;
  matching = cards.filter(
    (card) =>
      (!type || card.type === type) &&
      (!label || card.labels.includes(label)) &&
      (card.confidence ?? 0) >= least &&
      (!pair || (card.pair?.[0] === pair.truth && card.pair?.[1] === pair.said)),
  );
  matrixButtons.forEach((button) => button.setAttribute("aria-pressed", button === chosenPair));
  byId("least").value = least.toFixed(2);
  const which = pair ? `: ${pair.truth} called ${pair.said}` : "";
  const hint = pair && !matching.length ? " None is explained yet: run again with --types class and --classes." : "";
  byId("count").textContent = `${matching.length} of ${cards.length} boxes${which}.${hint}`;
  byId("cards").replaceChildren();
  showMore();
}

function offer(select, values) {
  const distinct = [...new Set(values.filter(Boolean))];
  select.append(...distinct.map((value) => new Option(value, value)));
  select.closest("label").hidden = !distinct.length;
}

function applyOpacity() {
  document.documentElement.style.setProperty("--opacity", byId("opacity").value);
}

offer(byId("type"), cards.map((card) => card.type));
offer(byId("label"), cards.flatMap((card) => card.labels).sort());
for (const id of ["type", "label", "confidence"]) byId(id).addEventListener("input", applyFilters);
byId("opacity").addEventListener("input", applyOpacity);
byId("more").addEventListener("click", () => showMore()[0].focus());

function choosePair(button) {
  byId("type").value = byId("label").value = "";
  byId("confidence").value = 0;
  chosenPair = button;
  applyFilters();
}
byId("clear").addEventListener("click", () => choosePair(null));
for (const button of matrixButtons) {
  button.addEventListener("click", () => {
    choosePair(button === chosenPair ? null : button);
    byId("gallery").focus();
  });
}
applyOpacity();
applyFilters();
