// One photo with the model at hand: choose a box, edit the photo, and ask why.
import { button, byId, make, showTrouble } from "../dom.js";
import { sidesOf } from "../picture.js";
import { ask, keepCard, live } from "../source.js";
import { addressedBox, cardActions, replaceCard, showCard } from "../viewer.js";
import { runJob } from "./jobs.js";
import { followPointer, showSeen, unmoved, unmovedBox } from "./paint.js";

const sliders = [...byId("sliders").querySelectorAll("input")];
let bench = null; // the photo, its strokes, the boxes on offer and the chosen one
let tool = "select";
let isAsking = false;
let edits = 0; // counts changes, so that a late answer is known to be late

function question() {
  const amounts = Object.fromEntries(sliders.map((slider) => [slider.name, +slider.value]));
  const change = { ...amounts, strokes: bench.strokes, fill: byId("fill").value };
  return { image: bench.image, box: bench.chosen?.xyxy ?? null, change };
}

function showScores(scores) {
  const cell = (value) => {
    const bar = make("span", { className: "bar" });
    bar.style.setProperty("--share", value);
    return make("td", {}, bar, value.toFixed(2));
  };
  const header = ["class", "before", "now"].map((name) => make("th", {}, name));
  const rows = scores.map(({ label, before, after }) =>
    make("tr", {}, make("td", {}, label), make("td", {}, before.toFixed(2)), cell(after)),
  );
  const none = bench.chosen ? "It sees nothing on this box." : "Choose a box, or draw one.";
  byId("scores").replaceChildren(
    ...(rows.length ? [make("tr", {}, ...header), ...rows] : [make("caption", {}, none)]),
  );
}

// One question at a time. Changes that come meanwhile are asked about together.
async function look() {
  edits += 1;
  byId("verdict").textContent = "";
  for (const id of ["confirm", "explain"]) byId(id).disabled = !bench.chosen;
  if (isAsking) return;
  isAsking = true;
  try {
    for (let asked = null; asked !== edits; ) {
      asked = edits;
      const of = bench;
      const answer = await ask("look", question());
      if (of !== bench) continue;
      showTrouble("");
      showSeen(answer);
      showScores(answer.scores ?? []);
      if (!bench.offered) offer(answer.boxes);
    }
  } finally {
    isAsking = false;
  }
}

function offer(boxes) {
  bench.offered = boxes;
  choose(bench.chosen ?? boxes[0]);
}

function choose(box) {
  bench.chosen = box;
  if (box && !bench.offered.includes(box)) bench.offered.push(box);
  const words = ({ label, confidence }) =>
    confidence ? `${label} ${confidence.toFixed(2)}` : (label ?? "your box");
  byId("chosen").replaceChildren(
    ...bench.offered.map((other) => new Option(words(other), "", false, other === box)),
  );
  [byId("label").value, byId("versus").value] = [box?.label ?? "", ""];
  if (box) look();
}

function usePointer(points, seen) {
  const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
  if (tool === "paint") {
    const fractions = points.map(unmoved).map(([x, y]) => [x / seen.size[0], y / seen.size[1]]);
    bench.strokes.push([+byId("brush").value, fractions]);
    look();
  } else if (tool === "draw") {
    const xyxy = unmovedBox([x0, y0, x1, y1]);
    if (Math.min(...sidesOf(xyxy)) >= 2) choose({ xyxy });
  } else {
    const [x, y] = unmoved([x1, y1]);
    const areaOf = ({ xyxy }) => sidesOf(xyxy).reduce((a, b) => a * b);
    const [smallest] = bench.offered
      .filter(({ xyxy }) => xyxy[0] <= x && x <= xyxy[2] && xyxy[1] <= y && y <= xyxy[3])
      .sort((a, b) => areaOf(a) - areaOf(b));
    if (smallest) choose(smallest);
  }
}

function resetEdits() {
  bench.strokes = [];
  for (const slider of sliders) {
    slider.value = slider.defaultValue;
    slider.nextElementSibling.value = slider.value;
  }
  return look();
}

export function openBench(image, name, chosen) {
  byId("viewer").close();
  bench = { image, chosen, offered: null };
  byId("bench-title").textContent = name;
  for (const id of ["scores", "chosen"]) byId(id).replaceChildren();
  if (!byId("bench").open) byId("bench").showModal();
  showSeen(null);
  return resetEdits();
}

// A box's card with an explanation's figures and words added.
function withExplanation(card, { figures, lines, warnings, command }) {
  const both = (first = [], second = []) => [...new Set([...first, ...second])];
  const isNew = (old) => !figures.some((figure) => figure.title === old.title);
  return {
    ...card,
    command,
    figures: both(figures, card.figures?.filter(isNew)),
    lines: both(card.lines, lines),
    warnings: both(card.warnings, warnings),
  };
}

function actionsOf(card) {
  const { image, subject, file, title } = card;
  if (!subject || !live.labels) return [];
  const number = addressedBox();
  const job = (text, path, question, newer) =>
    button(text, ({ target }) =>
      runJob(path, { image, ...question }, target, title, (result) => {
        const changed = newer(result.card);
        if (number !== null) keepCard(number, changed);
        replaceCard(card, changed);
      }),
    );
  const box = { box: subject.xyxy, label: subject.label };
  return [
    job("Explain", "explain", box, (explained) => withExplanation(card, explained)),
    subject.error && job("Find its cause", "cause", { error: subject.error }, (found) => found),
    button("What if, or why not", () => openBench(image, file, subject)),
  ];
}

cardActions.push(actionsOf);
followPointer(() => ({ paint: +byId("brush").value, draw: 0 })[tool] ?? null, usePointer);
for (const choice of byId("tools").querySelectorAll("[data-tool]")) {
  choice.onclick = () => {
    tool = choice.dataset.tool;
    for (const other of byId("tools").querySelectorAll("[data-tool]")) {
      other.ariaPressed = other === choice;
    }
  };
}
for (const slider of sliders) {
  slider.oninput = () => {
    slider.nextElementSibling.value = slider.value;
    return look();
  };
}
byId("fill").onchange = look;
byId("chosen").onchange = ({ target }) => choose(bench.offered[target.selectedIndex]);
byId("undo").onclick = () => bench.strokes.pop() && look();
byId("reset").onclick = resetEdits;
byId("leave").onclick = () => byId("bench").close();
byId("confirm").onclick = ({ target }) => {
  const asked = edits;
  const edit = { ...question(), label: bench.chosen.label };
  return runJob("confirm", edit, target, "The edit", ({ text }) => {
    if (asked === edits) byId("verdict").textContent = text;
  });
};
byId("explain").onclick = ({ target }) => {
  const [label, versus, seed] = ["label", "versus", "seed"].map((id) => byId(id).value);
  const asked = { image: bench.image, box: bench.chosen.xyxy, label, versus: versus || null };
  if (!label || label === versus)
    return showTrouble("Choose a class, and another or none after it.");
  const of = bench;
  return runJob("explain", { ...asked, seed: +seed }, target, label, ({ card }) => {
    if (byId("bench").open && of === bench) showCard(card);
  });
};
addEventListener("popstate", () => byId("bench").close());
