// The viewer's large pictures: side by side, and zoomed and panned as one.
import { byId, make, paragraphs } from "./dom.js";
import { fitted, picture, sidesOf } from "./picture.js";

let panes = [];
let zoom = 1;
let offset = [0, 0]; // in widths and heights of a pane's first window

function drawPanes() {
  for (const { element, show, frame } of panes) {
    const first = fitted(frame, element.clientWidth / element.clientHeight || 1);
    const sides = sidesOf(first);
    const centre = [0, 1].map((axis) => first[axis] + sides[axis] * (0.5 + offset[axis]));
    const corner = (sign) => centre.map((middle, axis) => middle + (sign * sides[axis]) / 2 / zoom);
    show([...corner(-1), ...corner(1)]);
  }
}

// `about` stays where it is. Like `by`, it is in shares of the pane, from its centre.
export function zoomBy(factor, about = [0, 0]) {
  const next = Math.min(Math.max(zoom * factor, 0.02), 40);
  offset = offset.map((value, axis) => value + about[axis] * (1 / zoom - 1 / next));
  zoom = next;
  drawPanes();
}

export function pan(by) {
  offset = offset.map((value, axis) => value + by[axis] / zoom);
  drawPanes();
}

export function resetZoom() {
  [zoom, offset] = [1, [0, 0]];
  drawPanes();
}

function follow(element) {
  const shareOf = (event) => {
    const { left, top, width, height } = element.getBoundingClientRect();
    return [(event.clientX - left) / width - 0.5, (event.clientY - top) / height - 0.5];
  };
  let last = null;
  element.onwheel = (event) => {
    // Where there is more to scroll to, the wheel scrolls, and zooms only with Ctrl.
    const scrolls = [byId("stage"), byId("viewer")].some(
      (e) => e.scrollHeight > e.clientHeight + 1,
    );
    if (scrolls && !event.ctrlKey) return;
    event.preventDefault();
    zoomBy(event.deltaY < 0 ? 1.2 : 1 / 1.2, shareOf(event));
  };
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    last = shareOf(event);
  };
  element.onpointermove = (event) => {
    if (!last) return;
    const now = shareOf(event);
    pan([last[0] - now[0], last[1] - now[1]]);
    last = now;
  };
  element.onlostpointercapture = () => {
    last = null;
  };
}

// The boxes with as much again around them, as far as the picture goes.
function surroundings(boxes, size) {
  if (!boxes?.length) return [0, 0, ...size];
  const ends = [Math.min, Math.min, Math.max, Math.max];
  const around = ends.map((end, index) => end(...boxes.map(([, , xyxy]) => xyxy[index])));
  const reach = Math.max(0.8 * Math.max(...sidesOf(around)), 0.05 * Math.max(...size));
  return around.map((value, index) =>
    index < 2 ? Math.max(value - reach, 0) : Math.min(value + reach, size[index - 2]),
  );
}

function firstFrame(card, figure, figures) {
  // Beside a picture whose boxes are not known, the photo is shown whole, as that is.
  const isWhole = figures.some((other) => other.size && !other.boxes?.length);
  const size = figure.size ?? card.size;
  if (figure.frame || isWhole) return figure.frame ?? [0, 0, ...size];
  const onPhoto = [...(card.boxes ?? []), ...figures.flatMap((f) => (!f.size && f.boxes) || [])];
  return surroundings(figure.size ? figure.boxes : onPhoto, size);
}

export function showFigures(card, figures) {
  panes = figures.map((figure) => {
    const pane = picture(card, figure, { labelled: true });
    follow(pane.element);
    return { ...pane, frame: firstFrame(card, figure, figures) };
  });
  const stage = byId("stage");
  stage.style.setProperty("--across", figures.length === 4 ? 2 : Math.min(figures.length, 3));
  stage.replaceChildren(
    ...figures.map(({ title, scale, lines }, index) =>
      make(
        "figure",
        {},
        make("figcaption", {}, title),
        panes[index].element,
        scale &&
          make(
            "p",
            { className: "legend scale" },
            scale[0],
            make("i", { className: scale[1] }),
            scale[2],
          ),
        ...(figures.length === 1 ? paragraphs(lines) : []),
      ),
    ),
  );
  resetZoom();
}

new ResizeObserver(drawPanes).observe(byId("stage"));
