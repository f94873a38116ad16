// The one history of the page. The address holds the tab, the filters and the screen in front, and
// each entry's state holds the rest, such as the scroll position and the paint. So Back, Forward
// and a reload all bring back what the reader saw.

// A screen is a box, a finding's picture, or a photo with the model at hand.
export const SCREEN_KEYS = ["box", "picture", "photo", "view", "frame"];
const noScreen = Object.fromEntries(SCREEN_KEYS.map((name) => [name, null]));
const closedByAddress = new Set();
let scrollTimer = null;
let isRestoring = true;

export const state = () => new URLSearchParams(location.hash.slice(1));
export const kept = () => history.state ?? {};
export const keep = (values) => history.replaceState({ ...kept(), ...values }, "");

// Null removes a value.
function changed(address, changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) address.delete(name);
    else address.set(name, value);
  }
  return `#${address}`;
}

function keepScroll() {
  clearTimeout(scrollTimer);
  if (!isRestoring) keep({ scroll: scrollY });
}

// Adds a step to the history, and shows it.
export function go(changes, { from = state(), values = {} } = {}) {
  keepScroll();
  history.pushState(values, "", changed(from, changes));
  dispatchEvent(new Event("hashchange"));
}

// Records in the address what the screen already shows, with no step.
export const note = (changes) => history.replaceState(kept(), "", changed(state(), changes));

export function openScreen(changes, values = {}) {
  keepScroll();
  const { scroll, built } = kept();
  go({ ...noScreen, ...changes }, { values: { scroll, built, isOpened: true, ...values } });
}

// Shows another box or picture in the same screen, so that one Back still closes it.
export function stepScreen(changes) {
  note({ ...noScreen, ...changes });
  dispatchEvent(new Event("hashchange"));
}

// Closing a screen goes back, unless the page was opened at that screen.
export function leaveOnClose(dialog) {
  dialog.onclose = () => {
    if (closedByAddress.delete(dialog)) return;
    if (kept().isOpened) history.back();
    else stepScreen({});
  };
}

export function closeScreen(dialog) {
  if (!dialog.open) return;
  closedByAddress.add(dialog);
  dialog.close();
}

// `show` lays out the page behind any screen. The scroll position is restored once that is done.
export async function withScroll(show) {
  clearTimeout(scrollTimer);
  isRestoring = true;
  const { scroll } = kept();
  try {
    await show();
    if (scroll !== undefined && scroll === kept().scroll) scrollTo(0, scroll);
  } finally {
    isRestoring = false;
  }
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(keepScroll, 150);
});
addEventListener("beforeunload", keepScroll);
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.hash !== location.hash) go({}, { from: new URLSearchParams(link.hash.slice(1)) });
});
