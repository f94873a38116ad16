// One box, with its evidence as large as the screen allows.
import { kept, leaveOnClose, note, openScreen, state, stepScreen } from "./address.js";
import { button, byId, commandRow, make, paragraphs, showTrouble } from "./dom.js";
import { cardsOf, data, live, numberOf } from "./source.js";
import { pan, resetZoom, showFigures, zoomBy } from "./stage.js";
import { tickBox } from "./ticks.js";
import { atFrame, trackPanel } from "./track.js";

const NEIGHBOURS = 2000; // how many boxes on either side an entry of the history remembers
// A live page adds functions that give a card's buttons.
export const cardActions = [];
// Each kind of screen: its key in the address, its dialog, and the function that shows it.
export const screens = [];
let step = () => {};

function viewsOf(card) {
  const views = Map.groupBy(card.figures ?? [], (figure) => figure.view || figure.title);
  if (card.size && (card.boxes || !views.size)) {
    if (!views.has("A and B")) views.set("Photo", [{}]);
    views.set("Whole photo", [{ frame: [0, 0, ...card.size] }]);
  }
  return views;
}

function evidenceTable([header, ...rows]) {
  const line = (cell, texts) => make("tr", {}, ...texts.map((text) => make(cell, {}, text)));
  const table = make("table", {}, line("th", header), ...rows.map((row) => line("td", row)));
  return make("details", {}, make("summary", {}, "All that was tried"), table);
}

// Pictures that stand side by side have their words beside them, so that they stay equal.
function notesOn(figures) {
  return figures.flatMap(({ title, lines, command }) => {
    const notes = [...(figures.length > 1 ? paragraphs(lines) : []), commandRow(command)];
    return notes.some(Boolean) ? [make("h3", {}, title), ...notes.filter(Boolean)] : [];
  });
}

// `onFrame` shows the same track in another frame.
export function showCard(card, { onStep = () => {}, onFrame, ends = [true, true] } = {}) {
  const [views, notes] = [viewsOf(card), make("div")];
  const names = [...views.keys()];
  function showView(index) {
    for (const [other, choice] of buttons.entries()) choice.ariaPressed = other === index;
    notes.replaceChildren(...notesOn(views.get(names[index])));
    showFigures(card, views.get(names[index]));
  }
  const buttons = names.map((name, index) =>
    button(name, () => {
      note({ view: name });
      showView(index);
    }),
  );
  const { id: focused } = document.activeElement;
  const wasInside = byId("viewer").contains(document.activeElement);
  showTrouble("");
  step = onStep;
  [byId("previous").ariaDisabled, byId("next").ariaDisabled] = ends;
  byId("viewer-title").textContent = card.title;
  byId("views").replaceChildren(...buttons);
  byId("about").replaceChildren(
    ...[
      ...paragraphs(card.lines),
      ...paragraphs(card.warnings, "warning"),
      card.track && trackPanel(card, onFrame),
      card.tick && make("label", {}, tickBox(card), " This label needs fixing (X)"),
      make("p", { className: "buttons" }, ...cardActions.flatMap((actions) => actions(card))),
      notes,
      card.evidence && evidenceTable(card.evidence),
      commandRow(card.command),
      make("p", { className: "soft" }, card.file),
    ].filter(Boolean),
  );
  const first = Math.max(names.indexOf(state().get("view")), 0);
  if (!byId("viewer").open) byId("viewer").showModal();
  else if (wasInside) (byId(focused) ?? buttons[first]).focus();
  showView(first);
}

// `among` are the numbers of the boxes that Previous and Next step through.
export function openBox(number, among, view = null) {
  const at = among.indexOf(number);
  const near = among.slice(Math.max(at - NEIGHBOURS, 0), at + NEIGHBOURS);
  openScreen({ box: data.names[number], view }, { among: near.map((one) => data.names[one]) });
}

export async function showAddressedBox(shown) {
  const name = state().get("box");
  const number = numberOf(name);
  if (number === undefined) {
    stepScreen({});
    return showTrouble("This page no longer holds the box that its address names.");
  }
  const [card] = await cardsOf([number]);
  if (state().get("box") !== name) return;
  const among = kept().among ?? shown.map((other) => data.names[other]);
  const beside = (by) => among.includes(name) && among[among.indexOf(name) + by];
  function show(frame) {
    showCard(frame === null ? card : atFrame(card, +frame), {
      onStep: (by) => beside(by) && stepScreen({ box: beside(by) }),
      onFrame: (next) => {
        note({ frame: next, view: null });
        show(next);
      },
      ends: [!beside(-1), !beside(1)],
    });
  }
  show(card.track && live ? state().get("frame") : null);
}

function nextView() {
  const buttons = [...byId("views").children];
  const now = buttons.findIndex((view) => view.ariaPressed === "true");
  buttons[(now + 1) % buttons.length].click();
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = {
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  "+": () => zoomBy(1.3),
  "=": () => zoomBy(1.3),
  "-": () => zoomBy(1 / 1.3),
  0: resetZoom,
  v: nextView,
  x: () => byId("about").querySelector("input[type=checkbox]")?.click(),
};

// On the whole page, since the button that had the focus is gone once the box changes.
addEventListener("keydown", (event) => {
  if (!byId("viewer").open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("select, input:not([type=checkbox])")) return;
  const arrow = event.shiftKey && ARROWS[event.key];
  const action = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
  if (!arrow && !action) return;
  event.preventDefault();
  if (arrow) pan(arrow.map((way) => way / 8));
  else action();
});
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("close").onclick = () => byId("viewer").close();
leaveOnClose(byId("viewer"));
