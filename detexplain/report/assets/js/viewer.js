// One box, with its evidence as large as the screen allows.
import { go, state } from "./address.js";
import { button, byId, commandRow, make, paragraphs, showTrouble } from "./dom.js";
import { cardsOf, data, hasCard } from "./source.js";
import { pan, resetZoom, showFigures, zoomBy } from "./stage.js";
import { tickBox } from "./ticks.js";
import { atFrame, trackPanel } from "./track.js";

// A live page adds functions that give a card's buttons.
export const cardActions = [];
let neighbours = []; // the numbers of the boxes that Previous and Next step through
let step = () => {};
let opened = {}; // the card on the screen, and how it was opened

// If it is still the one on the screen.
export function replaceCard(card, newer) {
  if (byId("viewer").open && opened.card === card) showCard(newer, { ...opened, view: null });
}

function viewsOf(card) {
  const views = Map.groupBy(card.figures ?? [], (figure) => figure.view || figure.title);
  if (card.size) {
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

export function showCard(card, { view, onStep = () => {}, ends = [true, true] } = {}) {
  const [views, notes] = [viewsOf(card), make("div")];
  const buttons = [...views].map(([name, figures]) =>
    button(name, ({ target }) => {
      for (const other of buttons) other.ariaPressed = other === target;
      notes.replaceChildren(...notesOn(figures));
      showFigures(card, figures);
    }),
  );
  const focused = document.activeElement.id;
  showTrouble("");
  [step, opened] = [onStep, { card, onStep, ends }];
  [byId("previous").ariaDisabled, byId("next").ariaDisabled] = ends;
  byId("viewer-title").textContent = card.title;
  byId("views").replaceChildren(...buttons);
  byId("about").replaceChildren(
    ...[
      ...paragraphs(card.lines),
      ...paragraphs(card.warnings, "warning"),
      card.track && trackPanel(card, (frame) => replaceCard(card, atFrame(card, frame))),
      card.row && make("label", {}, tickBox(card), " This label needs fixing (X)"),
      make("p", { className: "buttons" }, ...cardActions.flatMap((actions) => actions(card))),
      notes,
      card.evidence && evidenceTable(card.evidence),
      commandRow(card.command),
      make("p", { className: "soft" }, card.file),
    ].filter(Boolean),
  );
  if (byId("viewer").open) byId(focused)?.focus();
  else byId("viewer").showModal();
  buttons[Math.max([...views.keys()].indexOf(view), 0)].click();
}

let wantedView = null;

// Opening a box is no step of the history, so that Back undoes a filter.
export function openBox(number, among, view = null) {
  [neighbours, wantedView] = [among, view];
  go({ box: `${number}-${data.edition}` }, { replace: true });
}

// In a page that was written again, the number may be another box's.
export function addressedBox() {
  const [number, edition] = (state().get("box") ?? "").split("-");
  return edition === data.edition ? Number(number) : null;
}

export async function showAddressedBox(shown) {
  const asked = state().get("box");
  const number = addressedBox();
  if (number === null || !hasCard(number)) return byId("viewer").close();
  const among = neighbours.includes(number) ? neighbours : shown;
  const [card] = await cardsOf([number]);
  if (state().get("box") !== asked) return;
  const beside = (by) => among[among.indexOf(number) + by];
  showCard(card, {
    view: wantedView,
    onStep: (by) => beside(by) !== undefined && openBox(beside(by), among),
    ends: [beside(-1) === undefined, beside(1) === undefined],
  });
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
byId("viewer").onclose = () => {
  if (!byId("viewer").open && state().has("box")) go({ box: null }, { replace: true });
};
