// The bench's picture: it draws what the model saw, and turns the pointer's moves into places.
import { byId, make } from "../dom.js";
import { fitted, place, placeTags, sidesOf } from "../picture.js";

const easel = byId("easel");
const [easelImage, ink] = [make("img", { alt: "", draggable: false }), make("canvas")];
let seen = null; // the server's last answer
let easelWindow = null;
const pen = make("span", { className: "pen" }); // where the keyboard points
let penAt = [0.5, 0.5]; // in shares of the photo
const PEN_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const penPoint = () => penAt.map((share, axis) => share * seen.size[axis]);
const placePen = () => place(pen, [...penPoint(), ...penPoint()], easelWindow);

export function showSeen(answer = seen) {
  seen = answer;
  if (!seen) return easel.replaceChildren();
  const whole = [0, 0, ...seen.size];
  easelWindow = fitted(whole, easel.clientWidth / easel.clientHeight || 1);
  const drawn = seen.boxes.map(({ label, confidence, xyxy }) => {
    return ["predicted", `${label} ${confidence.toFixed(2)}`, xyxy];
  });
  if (seen.box) drawn.push(["other", "chosen", seen.box]);
  const tags = drawn.map(([style, name, xyxy]) => {
    const box = make("span", { className: `box ${style}` });
    place(box, xyxy, easelWindow);
    return { box, tag: make("span", { className: `tag ${style}` }, name) };
  });
  easelImage.src = seen.picture;
  place(easelImage, whole, easelWindow);
  easel.replaceChildren(
    easelImage,
    ...tags.map(({ box }) => box),
    ...tags.map(({ tag }) => tag),
    ink,
    pen,
  );
  placePen();
  placeTags(easel, tags);
}

// In the picture as it is shown.
function pointOf(event) {
  const { left, top, width, height } = easel.getBoundingClientRect();
  const [across, down] = sidesOf(easelWindow);
  return [
    easelWindow[0] + ((event.clientX - left) / width) * across,
    easelWindow[1] + ((event.clientY - top) / height) * down,
  ];
}

// From there to the photo, before any zoom and rotation.
export function unmoved([x, y]) {
  const [[a, c, e], [b, d, f]] = seen.matrix;
  const point = new DOMMatrix([a, b, c, d, e, f]).inverse().transformPoint({ x, y });
  return [point.x, point.y];
}

export function unmovedBox([x0, y0, x1, y1]) {
  const corners = [x0, x1].flatMap((x) => [y0, y1].map((y) => unmoved([x, y])));
  const [xs, ys] = [0, 1].map((axis) => corners.map((corner) => corner[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

// At once, while the model's answer is on its way. `brush` is in the photo's longer side.
function drawInk(points, brush) {
  Object.assign(ink, { width: easel.clientWidth, height: easel.clientHeight });
  const [nib, scale] = [ink.getContext("2d"), ink.width / sidesOf(easelWindow)[0]];
  const path = points.map(([x, y]) => [(x - easelWindow[0]) * scale, (y - easelWindow[1]) * scale]);
  Object.assign(nib, { lineCap: "round", lineJoin: "round", strokeStyle: "#fff", lineWidth: 2 });
  if (!brush) {
    const [[x0, y0], [x1, y1]] = [path[0], path.at(-1)];
    return nib.strokeRect(x0, y0, x1 - x0, y1 - y0);
  }
  const zoom = Math.hypot(seen.matrix[0][0], seen.matrix[0][1]);
  nib.lineWidth = brush * Math.max(...seen.size) * scale * zoom;
  nib.strokeStyle = "rgb(128 128 128 / 0.6)";
  for (const point of [path[0], ...path]) nib.lineTo(...point);
  nib.stroke();
}

// `brush` gives the stroke's width, 0 for a box, or null for neither.
export function followPointer(brush, onDone) {
  let points = null;
  function extend(point) {
    points.push(point);
    if (brush() !== null) drawInk(points, brush());
  }
  function finish() {
    ink.width = 0;
    if (points) onDone(points, seen);
    points = null;
  }
  easel.onpointerdown = (event) => {
    if (!seen) return;
    easel.setPointerCapture(event.pointerId);
    points = [pointOf(event)];
  };
  easel.onpointermove = (event) => points && event.buttons && extend(pointOf(event));
  easel.onlostpointercapture = finish;
  easel.onblur = finish;
  easel.onkeydown = (event) => {
    const way = PEN_KEYS[event.key];
    if (!seen || event.altKey || !(way || [" ", "Enter"].includes(event.key))) return;
    event.preventDefault();
    if (way) {
      const length = event.shiftKey ? 0.01 : 0.05;
      penAt = penAt.map((share, axis) => Math.min(Math.max(share + length * way[axis], 0), 1));
      placePen();
      if (points) extend(penPoint());
    } else if (points) finish();
    else {
      points = [];
      extend(penPoint());
      if (brush() === null) finish(); // choosing a box takes one press
    }
  };
}

new ResizeObserver(() => showSeen()).observe(easel);
