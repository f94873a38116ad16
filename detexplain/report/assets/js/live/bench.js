// One photo with the model at hand: choose a box, edit the photo, and ask why.
import { keep, kept, leaveOnClose, openScreen, state } from "../address.js";
import { byId, make, showTrouble } from "../dom.js";
import { sidesOf } from "../picture.js";
import { ask, keepEntry, live } from "../source.js";
import { screens } from "../viewer.js";
import { runJob } from "./jobs.js";
import { followPointer, showSeen, unmoved, unmovedBox } from "./paint.js";

const sliders = [...byId("sliders").querySelectorAll("input")];
const settings = [...byId("bench").querySelectorAll("aside :is(input, select):not(#chosen)")];
let bench = null; // the photo, its strokes, the boxes on offer and the chosen one
let tool = "select";
let isAsking = false;
let edits = 0; // counts changes, so that a late answer is known to be late

function question() {
  const amounts = Object.fromEntries(sliders.map((slider) => [slider.name, +slider.value]));
  const change = { ...amounts, strokes: bench.strokes, fill: byId("fill").value };
  return {
    model: byId("model").value,
    image: bench.image,
    box: bench.chosen?.xyxy ?? null,
    change,
  };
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

// Stores the work in the history, so that Back, Forward and a reload restore it.
function keepBench() {
  const values = settings.map((control) => control.value);
  if (bench && state().get("photo") === bench.image) keep({ bench: { ...bench, tool, values } });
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
      keepBench();
    }
  } finally {
    isAsking = false;
  }
}

function offer(boxes) {
  bench.offered = boxes;
  choose(bench.chosen ?? boxes[0]);
}

function showOffered() {
  const words = ({ label, confidence }) =>
    confidence ? `${label} ${confidence.toFixed(2)}` : (label ?? "your box");
  const options = (bench.offered ?? []).map(
    (box) => new Option(words(box), "", false, box === bench.chosen),
  );
  byId("chosen").replaceChildren(...options);
}

function choose(box) {
  bench.chosen = box;
  if (box && !bench.offered.includes(box)) bench.offered.push(box);
  showOffered();
  [byId("label").value, byId("versus").value] = [box?.label ?? "", box?.versus ?? ""];
  if (box) look();
}

function useTool(name) {
  tool = name;
  for (const choice of byId("tools").querySelectorAll("[data-tool]")) {
    choice.ariaPressed = choice.dataset.tool === name;
  }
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

// `chosen` is a box to start with. Its `card` names the card that its explanations join.
export function openBench(image, name, { chosen, tool = "select" } = {}) {
  openScreen({ photo: image }, { bench: { image, name, chosen, tool, strokes: [] } });
}

function showAddressedPhoto() {
  const image = state().get("photo");
  const name = live.images.find(([key]) => key === image)?.[1] ?? image;
  const start = kept().bench?.image === image ? kept().bench : { image, name, strokes: [] };
  const { values, tool: chosenTool, ...work } = structuredClone(start);
  bench = work;
  useTool(chosenTool ?? "select");
  for (const [index, control] of settings.entries()) {
    control.value = values?.[index] ?? control.defaultValue ?? control.options[0].value;
  }
  for (const slider of sliders) slider.nextElementSibling.value = slider.value;
  byId("bench-title").textContent = bench.name;
  byId("scores").replaceChildren();
  showOffered();
  if (!byId("bench").open) byId("bench").showModal();
  showSeen(null);
  return look();
}

async function explainChosen({ target }) {
  const [model, label, versus] = ["model", "label", "versus"].map((id) => byId(id).value);
  if (!label || label === versus) {
    return showTrouble("Choose a class, and another or none after it.");
  }
  if (!byId("seed").checkValidity())
    return showTrouble("Give a seed of 0, or a larger whole number.");
  const { image, chosen } = bench;
  const asked = { model, image, box: chosen.xyxy, label, versus: versus || null };
  const more = { seed: +byId("seed").value, card: chosen.card ?? null };
  const of = bench;
  const result = await runJob("explain", { ...asked, ...more }, target, label);
  if (!result) return;
  keepEntry(result);
  if (!byId("bench").open || of !== bench) return;
  openScreen({ box: result.name, view: result.view ?? null, frame: chosen.frame ?? null });
}

if (live.labels) screens.push({ key: "photo", dialog: byId("bench"), show: showAddressedPhoto });
leaveOnClose(byId("bench"));
followPointer(() => ({ paint: +byId("brush").value, draw: 0 })[tool] ?? null, usePointer);
for (const choice of byId("tools").querySelectorAll("[data-tool]")) {
  choice.onclick = () => {
    useTool(choice.dataset.tool);
    keepBench();
  };
}
for (const slider of sliders) {
  slider.oninput = () => {
    slider.nextElementSibling.value = slider.value;
    return look();
  };
}
byId("bench").addEventListener("change", keepBench);
byId("fill").onchange = look;
byId("model").onchange = () => {
  bench.offered = null;
  return look();
};
byId("chosen").onchange = ({ target }) => choose(bench.offered[target.selectedIndex]);
byId("undo").onclick = () => bench.strokes.pop() && look();
byId("reset").onclick = resetEdits;
byId("leave").onclick = () => byId("bench").close();
byId("explain").onclick = explainChosen;
byId("confirm").onclick = async ({ target }) => {
  const asked = edits;
  const edit = { ...question(), label: bench.chosen.label };
  const result = await runJob("confirm", edit, target, "The edit");
  if (!result || asked !== edits) return;
  byId("verdict").textContent = result.text;
  byId("verdict").scrollIntoView({ block: "nearest" });
};
