// Labels that the reader has ticked. A browser keeps them, or on a live page the run does.
import { byId, make, showTrouble } from "./dom.js";
import { ask, data, live } from "./source.js";

const STORE = `detexplain ticks ${data.name}`;
const tickKey = (row) => JSON.stringify([row.image, row.kind, row.label, row.x0, row.y0]);
const ticks = { ...data.ticks, ...storedTicks() }; // a row, or null for a tick that was taken off
const tickedRows = () => Object.values(ticks).filter(Boolean);

function storedTicks() {
  try {
    return live ? {} : JSON.parse(localStorage.getItem(STORE));
  } catch {
    return {}; // storing the first tick says that it can't be kept
  }
}

async function keepTick(key, row) {
  try {
    if (live) await ask("tick", { key, row });
    else localStorage.setItem(STORE, JSON.stringify({ ...storedTicks(), [key]: row }));
  } catch (error) {
    showTrouble(`This tick will be lost when the page closes, so save the CSV. ${error.message}`);
  }
}

export function tickBox(card) {
  const key = tickKey(card.row);
  const box = make("input", { type: "checkbox", checked: Boolean(ticks[key]), value: key });
  box.ariaLabel = `Fix this label: ${card.title}`;
  box.onchange = () => {
    ticks[key] = box.checked ? card.row : null;
    for (const other of document.querySelectorAll("input[type=checkbox]")) {
      if (other.value === key) other.checked = box.checked;
    }
    countTicks();
    keepTick(key, ticks[key]);
  };
  return box;
}

export function countTicks() {
  if (!byId("save")) return;
  byId("ticked").textContent = tickedRows().length;
  byId("save").disabled = !tickedRows().length;
}

export function saveTicked() {
  const rows = tickedRows().sort((a, b) => a.rank - b.rank);
  // A spreadsheet would run text that starts like a formula.
  const safe = (value) =>
    typeof value === "string" && /^[=+\-@\t\r]/.test(value) ? `'${value}` : String(value ?? "");
  const line = (values) =>
    `${values.map((value) => `"${safe(value).replaceAll('"', '""')}"`).join(",")}\r\n`;
  const text = [Object.keys(rows[0]), ...rows.map(Object.values)].map(line).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  make("a", { href, download: "labels_to_fix.csv" }).click();
}
