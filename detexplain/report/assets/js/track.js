// A track of a field run: its confidence and class over time, its frames, and the reader's mark.
import { button, counted, make } from "./dom.js";
import { ask, live } from "./source.js";

const [PLOT_WIDTH, PLOT_HEIGHT] = [300, 80];
const CLASS_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777"];
const VERDICTS = { right: "Right", "another class": "Another class", "no object": "No object" };

function shape(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

// A bar for each frame that has a box, in the colour of its class. A dropout is a gap.
function timeChart({ boxes, threshold, shown }) {
  const [first, last] = [boxes[0][0], boxes.at(-1)[0]];
  const step = PLOT_WIDTH / (last - first + 1);
  const byClass = Map.groupBy(boxes, ([, label]) => label);
  const colours = [...byClass.keys()].map((_, index) => CLASS_COLOURS[Math.min(index, 6)]);
  const bars = [...byClass.values()].map((own, index) => {
    const bar = ([frame, , confidence]) =>
      `M${(frame - first) * step} ${PLOT_HEIGHT}v${-confidence * PLOT_HEIGHT}h${step}V${PLOT_HEIGHT}z`;
    return shape("path", { d: own.map(bar).join(""), fill: colours[index] });
  });
  const level = PLOT_HEIGHT * (1 - threshold);
  const plot = shape(
    "svg",
    { viewBox: `-26 -6 ${PLOT_WIDTH + 30} ${PLOT_HEIGHT + 24}`, role: "img" },
    shape("title", {}, "Its confidence and class in each frame"),
    ...bars,
    shape("path", { d: `M0 ${level}H${PLOT_WIDTH}`, class: "mark" }),
    shape("path", { d: `M${(shown - first + 0.5) * step} -4V${PLOT_HEIGHT + 4}`, class: "now" }),
    shape("text", { x: -4, y: 6, "text-anchor": "end" }, "1"),
    shape("text", { x: -4, y: level + 4, "text-anchor": "end" }, `${threshold}`),
    shape("text", { x: 0, y: PLOT_HEIGHT + 15 }, `frame ${counted(first)}`),
    shape("text", { x: PLOT_WIDTH, y: PLOT_HEIGHT + 15, "text-anchor": "end" }, counted(last)),
  );
  const key = [...byClass.keys()].map((label, index) => {
    const swatch = make("i", { className: "swatch" });
    swatch.style.background = colours[index];
    return make("span", {}, swatch, label);
  });
  return make("figure", { className: "chart" }, plot, make("p", { className: "legend" }, ...key));
}

// The card of the same track in another frame. In a dropout, it keeps the last box's place.
export function atFrame(card, frame) {
  const { video, boxes, shown } = card.track;
  const last = boxes.findLast(([number]) => number <= frame);
  if (frame === shown || !last) return card;
  const [found, label, confidence, xyxy] = last;
  const drawn =
    found === frame ? ["predicted", `${label} ${confidence.toFixed(2)}`] : ["other", "no box"];
  return {
    ...card,
    track: { ...card.track, shown: frame },
    file: `${video}, frame ${counted(frame)}`,
    image: `${video}#${frame}`,
    subject: { xyxy, label },
    boxes: [[...drawn, xyxy]],
    photo: null,
    crop: null,
    command: null,
    figures: card.figures?.filter(
      ({ view }) => view.match(/frame ([\d,]*\d)/)?.[1] === counted(frame),
    ),
  };
}

function frameControls({ boxes, shown }, goTo) {
  const [min, max] = [boxes[0][0], boxes.at(-1)[0]];
  const within = (frame) => goTo(Math.min(Math.max(frame, min), max));
  const slider = make("input", { id: "frame", type: "range", min, max, ariaLabel: "Frame" });
  slider.value = shown;
  slider.onchange = () => within(+slider.value);
  const back = Object.assign(
    button("Previous frame", () => within(shown - 1)),
    { id: "earlier" },
  );
  const on = Object.assign(
    button("Next frame", () => within(shown + 1)),
    { id: "later" },
  );
  return make("p", { className: "buttons" }, back, on, slider);
}

const marksOfTracks = new Map(); // those given on this page, by track

function markControls({ key, mark }) {
  const status = make("p", { id: "marked", role: "status" });
  const current = () => (marksOfTracks.has(key) ? marksOfTracks.get(key) : mark);
  if (!live) return [mark && make("p", {}, `You marked it: ${mark.label ?? mark.verdict}.`)];
  const names = (live.labels ?? []).map((name) => new Option(name, name));
  const which = make("select", { ariaLabel: "Its true class" }, new Option("which?", ""), ...names);
  const buttons = Object.entries(VERDICTS).map(([verdict, words]) =>
    // A second click takes the mark off.
    Object.assign(
      button(words, () => store(current()?.verdict === verdict ? null : { verdict })),
      { value: verdict },
    ),
  );
  function show() {
    for (const choice of buttons) choice.ariaPressed = choice.value === current()?.verdict;
    which.hidden = current()?.verdict !== "another class";
    which.value = current()?.label ?? "";
  }
  async function store(given) {
    status.textContent = (await ask("mark", { key, mark: given })).text;
    marksOfTracks.set(key, given);
    show();
  }
  which.onchange = () => store({ verdict: "another class", label: which.value || null });
  show();
  return [
    make("h3", {}, "What is it?"),
    make("p", { className: "buttons" }, ...buttons, which),
    status,
  ];
}

export function trackPanel({ track }, goTo) {
  const moves = track.video && track.boxes.length > 1;
  const parts = [moves && timeChart(track), moves && live && frameControls(track, goTo)];
  return make("div", {}, ...parts, ...markControls(track));
}
