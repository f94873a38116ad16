// A part of a photo with its layers and boxes. Places are [left, top, right, bottom] in pixels.
import { make } from "./dom.js";
import { photoOf } from "./source.js";

export const sidesOf = ([left, top, right, bottom]) => [right - left, bottom - top];

// The smallest window of the element's shape that holds `frame`.
export function fitted(frame, aspect) {
  const [width, height] = sidesOf(frame);
  const across = Math.max(width, height * aspect);
  const [x, y] = [frame[0] + width / 2, frame[1] + height / 2];
  return [x - across / 2, y - across / aspect / 2, x + across / 2, y + across / aspect / 2];
}

export function place(element, xyxy, window) {
  const [width, height] = sidesOf(window);
  const percent = (value, whole) => `${(100 * value) / whole}%`;
  Object.assign(element.style, {
    left: percent(xyxy[0] - window[0], width),
    top: percent(xyxy[1] - window[1], height),
    width: percent(xyxy[2] - xyxy[0], width),
    height: percent(xyxy[3] - xyxy[1], height),
  });
}

const overlaps = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

// Each goes above its box, or a label's below it, and moves off the edge and off the others.
export function placeTags(element, tags) {
  const [{ clientWidth, clientHeight }, taken] = [element, []];
  for (const { tag, box } of tags) {
    const [x, y] = [box.offsetLeft, box.offsetTop];
    tag.hidden =
      x > clientWidth || y > clientHeight || x + box.offsetWidth < 0 || y + box.offsetHeight < 0;
    Object.assign(tag.style, { left: 0, top: 0 });
    const [width, height] = [tag.offsetWidth + 1, tag.offsetHeight];
    const left = Math.max(Math.min(x, clientWidth - width), 0);
    const [above, below] = [y - height, y + box.offsetHeight];
    const tops = tag.matches(".true") ? [below, above] : [above, below];
    const spots = [...tops, y, above - height, below + height, y + height, below - 2 * height]
      .map((top) => Math.max(Math.min(top, clientHeight - height), 0))
      .map((top) => ({ left, top, right: left + width, bottom: top + height }));
    const spot = spots.find((spot) => !taken.some((other) => overlaps(spot, other))) ?? spots[0];
    taken.push(spot);
    Object.assign(tag.style, { left: `${spot.left}px`, top: `${spot.top}px` });
  }
}

// A `figure` with a size is a picture of its own. Any other lies over the card's photo.
export function picture(card, figure = {}, { labelled = false, side } = {}) {
  const layers = figure.size
    ? [[figure.image, [0, 0, ...figure.size]]]
    : [
        [photoOf(card, side), [0, 0, ...card.size]],
        [card.crop, card.frame],
        [figure.backdrop, [0, 0, ...card.size]],
        [figure.image, figure.frame],
      ];
  const parts = layers
    .filter(([src]) => src)
    .map(([src, xyxy]) => [make("img", { src, alt: "", draggable: false }), xyxy]);
  const tags = [];
  for (const [style, name, xyxy] of figure.boxes ?? (figure.size ? [] : card.boxes) ?? []) {
    const box = make("span", { className: `box ${style}` });
    parts.push([box, xyxy]);
    if (labelled) tags.push({ box, tag: make("span", { className: `tag ${style}` }, name) });
  }
  const element = make("span", { className: "picture", role: "img" });
  element.ariaLabel = figure.title ?? card.title;
  element.append(...parts.map(([part]) => part), ...tags.map(({ tag }) => tag));
  function show(window) {
    for (const [part, xyxy] of parts) place(part, xyxy, window);
    if (labelled) placeTags(element, tags);
  }
  return { element, show, frame: figure.size ? [0, 0, ...figure.size] : figure.frame };
}

export function thumbnail(card, figure) {
  const { element, show, frame } = picture(card, figure, { side: 640 });
  show(fitted(frame ?? card.frame, 1));
  return element;
}
