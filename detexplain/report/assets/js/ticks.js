// The labels that the reader has ticked. The run stores those from a live page. A page that is
// opened as a file can't write to the run, so the browser stores its ticks, and the newer one holds.
import { byId, make, showTrouble } from "./dom.js";
import { ask, data, live } from "./source.js";

// A tick is stored under its label's key alone, so it is found again in a renamed folder.
const STORE = "detexplain tick ";
let runTicks = data.ticks;
const unstored = new Map(); // the ticks that are on their way to the run, or that could not be kept

function browserTick(key) {
  try {
    return live ? null : JSON.parse(localStorage.getItem(STORE + key));
  } catch {
    return null; // storing the first tick says that it can't be kept
  }
}

function isTicked(key) {
  const [ofRun, ofBrowser] = [runTicks[key], browserTick(key)];
  const newer = ofBrowser && ofBrowser.at >= (ofRun?.at ?? 0) ? ofBrowser : ofRun;
  return unstored.get(key) ?? Boolean(newer?.ticked);
}

// Only the run's current rows count, so a label that has been fixed leaves the list.
const tickedRows = () =>
  Object.entries(data.rows)
    .filter(([key]) => isTicked(key))
    .map(([, row]) => row);

function showTicks() {
  for (const box of document.querySelectorAll("input.tick")) box.checked = isTicked(box.value);
  countTicks();
}

async function fetchTicks(change = {}) {
  if (live && Object.keys(data.rows).length) runTicks = (await ask("ticks", change)).ticks;
}

async function keepTick(key, ticked) {
  unstored.set(key, ticked);
  showTicks();
  try {
    if (live) await fetchTicks({ key, ticked });
    else localStorage.setItem(STORE + key, JSON.stringify({ ticked, at: Date.now() }));
    if (unstored.get(key) === ticked) unstored.delete(key);
    showTicks();
  } catch (error) {
    showTrouble(`This tick will be lost when the page closes, so save the CSV. ${error.message}`);
  }
}

export function tickBox({ tick: key, title }) {
  const box = make("input", { type: "checkbox", className: "tick", value: key });
  box.checked = isTicked(key);
  box.ariaLabel = `Fix this label: ${title}`;
  box.onchange = () => keepTick(key, box.checked);
  return box;
}

export function countTicks() {
  if (!byId("save")) return;
  const count = tickedRows().length;
  byId("ticked").textContent = count;
  byId("save").disabled = !count;
}

// Another tab may have changed them. With the server gone, the ticks that this page knows hold.
const refreshTicks = () => fetchTicks().then(showTicks, showTicks);

export async function saveTicked() {
  await refreshTicks();
  // A spreadsheet would run text that starts like a formula.
  const safe = (value) =>
    typeof value === "string" && /^[=+\-@\t\r]/.test(value) ? `'${value}` : String(value ?? "");
  const line = (values) =>
    `${values.map((value) => `"${safe(value).replaceAll('"', '""')}"`).join(",")}\r\n`;
  const header = Object.keys(Object.values(data.rows)[0]);
  const text = [header, ...tickedRows().map(Object.values)].map(line).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  make("a", { href, download: "labels_to_fix.csv" }).click();
}

for (const change of ["focus", "storage"]) addEventListener(change, refreshTicks);
