// Labels and file names are users' text: they reach the page as text nodes only.
// The filters and the open box live in the address, so Back and reload keep them.
"use strict";

const PAGE = 240; // tiles are built a page at a time, so that thousands open at once
const byId = (id) => document.getElementById(id);
const { tags, entries, cards, photos, start } = JSON.parse(byId("data").textContent);
const ticked = new Set(JSON.parse(history.state?.ticked ?? "[]"));
const selects = new Map();
let shown = []; // the numbers of the matching boxes that have a card
let applied = null; // the filters that the tiles were built for

function make(name, properties = {}, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function shape(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

// `image` shows the part `frame` of the photo. Boxes are cut to it, so that all four sides show.
function picture(card, image, [left, top, right, bottom], description) {
  const [width, height] = [right - left, bottom - top];
  const svg = shape("svg", { class: "picture", viewBox: `${left} ${top} ${width} ${height}`, role: "img", "aria-label": description });
  svg.append(shape("image", { href: image, x: left, y: top, width, height, preserveAspectRatio: "none" }));
  for (const [style, , [x0, y0, x1, y1]] of card.boxes) {
    const [x, y] = [Math.max(x0, left), Math.max(y0, top)];
    const place = { x, y, width: Math.max(Math.min(x1, right) - x, 0), height: Math.max(Math.min(y1, bottom) - y, 0) };
    svg.append(shape("rect", { ...place, class: "edge" }), shape("rect", { ...place, class: style }));
  }
  return svg;
}

const keys = (boxes) => boxes.map(([style, name]) => make("span", { className: `key ${style}` }, name));
const paragraphs = (lines, className = "") => lines.map((line) => make("p", { className }, line));

function commandRow(command) {
  if (!command) return null;
  const code = make("code", {}, command);
  const button = make("button", { type: "button" }, "Copy command");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      code.style.display = "block";
      getSelection().selectAllChildren(code);
      button.textContent = "Press Ctrl-C";
    }
  });
  return make("div", { className: "command" }, button, code);
}

function figures(card) {
  const parts = card.figures.map((one) =>
    make(
      "figure",
      {},
      make("figcaption", {}, one.title),
      one.frame ? picture(card, one.image, one.frame, one.title) : make("img", { src: one.image, alt: one.title }),
      one.scale && make("p", { className: "legend scale" }, one.scale[0], make("i", { className: one.scale[1] }), one.scale[2]),
      ...paragraphs(one.lines),
      commandRow(one.command),
    ),
  );
  return make("div", { className: "figures" }, ...parts);
}

function evidenceTable([header, ...rows]) {
  const line = (cell, texts) => make("tr", {}, ...texts.map((text) => make(cell, {}, text)));
  return make("table", {}, line("th", header), ...rows.map((row) => line("td", row)));
}

function tickBox(number) {
  const box = make("input", { type: "checkbox", checked: ticked.has(number), ariaLabel: `Fix this label: ${cards[number].title}` });
  box.addEventListener("change", () => {
    ticked[box.checked ? "add" : "delete"](number);
    countTicks();
  });
  return box;
}

function countTicks() {
  history.replaceState({ ticked: JSON.stringify([...ticked]) }, "");
  byId("ticked").textContent = ticked.size;
  byId("save").disabled = !ticked.size;
}

function saveTicked() {
  const rows = [...ticked].sort((a, b) => a - b).map((number) => cards[number].row);
  // A spreadsheet would run text that starts like a formula.
  const safe = (value) => (typeof value === "string" && /^[=+\-@\t\r]/.test(value) ? `'${value}` : String(value ?? ""));
  const line = (values) => `${values.map((value) => `"${safe(value).replaceAll('"', '""')}"`).join(",")}\r\n`;
  const text = [Object.keys(rows[0]), ...rows.map(Object.values)].map(line).join("");
  make("a", { href: URL.createObjectURL(new Blob([text], { type: "text/csv" })), download: "labels_to_fix.csv" }).click();
}

function tile(number) {
  const card = cards[number];
  const button = make("button", { type: "button", title: card.title }, picture(card, card.crop, card.frame, card.file), make("span", {}, card.title));
  button.addEventListener("click", () => go({ box: number }));
  return make("div", { className: "tile" }, button, card.row && tickBox(number));
}

function showMore() {
  const count = byId("tiles").children.length;
  const added = shown.slice(count, count + PAGE).map(tile);
  byId("tiles").append(...added);
  const left = shown.length - count - added.length;
  Object.assign(byId("more"), { hidden: !left, textContent: `Show more (${left.toLocaleString("en")} left)` });
  return added;
}

function showTiles(filters) {
  const wanted = filters.map(([name, value]) => tags.findIndex((tag) => tag[0] === name && tag[1] === value));
  const matching = [...entries.keys()].filter((number) => wanted.every((tag) => entries[number].includes(tag)));
  shown = matching.filter((number) => number in cards);
  const [all, some] = [matching.length, shown.length].map((count) => count.toLocaleString("en"));
  let text = `${all} ${matching.length === 1 ? "box" : "boxes"}.`;
  if (!matching.length) text = "No box matches all of these filters. Clear one to see more.";
  else if (shown.length < matching.length) text = `${all} boxes, of which this page holds a sample of ${some}. boxes.csv lists all.`;
  byId("count").textContent = text;
  byId("review").hidden = !shown.some((number) => cards[number].row);
  const styles = new Set(shown.flatMap((number) => cards[number].boxes.map(([style]) => style)));
  byId("key").replaceChildren(...(styles.size > 1 ? keys([...styles].map((style) => [style, style])) : []));
  byId("tiles").replaceChildren();
  showMore();
}

function showDetail(number) {
  const [card, dialog] = [cards[number], byId("detail")];
  if (!card) return dialog.open && dialog.close();
  const whole = picture(card, photos[card.photo], [0, 0, ...card.size], "The whole photo");
  byId("detail-body").replaceChildren(
    ...[
      make("h2", { id: "detail-title" }, card.title),
      make("p", { className: "soft" }, card.file),
      ...paragraphs(card.lines),
      ...paragraphs(card.warnings, "warning"),
      make("div", { className: "views" }, whole, picture(card, card.crop, card.frame, "Close up")),
      make("p", { className: "legend" }, ...keys(card.boxes)),
      figures(card),
      card.evidence && evidenceTable(card.evidence),
      commandRow(card.command),
    ].filter(Boolean),
  );
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    const other = shown[shown.indexOf(number) + step];
    byId(id).onclick = () => other !== undefined && go({ box: other });
    byId(id).ariaDisabled = other === undefined;
  }
  if (!dialog.open) dialog.showModal();
}

function state() {
  const given = new URLSearchParams(location.hash.slice(1));
  return [...given.keys()].some((name) => name !== "box") ? given : new URLSearchParams([...Object.entries(start), ...given]);
}

function go(changes) {
  const next = state();
  for (const [name, value] of Object.entries(changes)) value === null ? next.delete(name) : next.set(name, value);
  location.hash = next.toString() || "all";
}

function render() {
  const now = state();
  const filters = [...now].filter(([name, value]) => selects.has(name) && value);
  for (const [name, select] of selects) select.value = now.get(name) ?? "";
  if (applied !== (applied = JSON.stringify(filters))) showTiles(filters);
  showDetail(now.has("box") ? Number(now.get("box")) : -1);
  countTicks();
}

function toGallery() {
  byId("gallery").scrollIntoView();
  byId("gallery").focus({ preventScroll: true });
}

for (const name of new Set(tags.map((tag) => tag[0]))) {
  const values = tags.filter((tag) => tag[0] === name).map((tag) => tag[1]).sort();
  const select = make("select", {}, new Option("all", ""), ...values.map((value) => new Option(value, value)));
  select.addEventListener("input", () => {
    go({ [name]: select.value });
    byId("gallery").scrollIntoView();
  });
  selects.set(name, select);
  byId("clear").before(make("label", {}, name, select));
}
for (const link of document.querySelectorAll("a.boxes")) link.addEventListener("click", () => setTimeout(toGallery));
byId("skip").addEventListener("click", toGallery);
byId("clear").addEventListener("click", () => (location.hash = "all"));
byId("more").addEventListener("click", () => showMore()[0].firstChild.focus());
byId("save").addEventListener("click", saveTicked);
byId("close").addEventListener("click", () => byId("detail").close());
byId("detail").addEventListener("close", () => !byId("detail").open && state().has("box") && go({ box: null }));
addEventListener("hashchange", render);
render();
const [featured] = Object.values(cards);
if (featured) byId("featured")?.append(make("h2", {}, `One box: ${featured.title}`), figures(featured));
if (location.hash) byId("gallery").scrollIntoView();
