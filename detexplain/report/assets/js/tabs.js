// One tab at a time. Without this script, they all stand in a row.

let openTab = null;

export function showTab(wanted) {
  const tabs = [...document.querySelectorAll(".tab")];
  const shownTab = tabs.find((tab) => tab.dataset.tab === wanted) ?? tabs[0];
  if (shownTab === openTab) return shownTab;
  for (const tab of tabs) tab.hidden = tab !== shownTab;
  for (const link of document.querySelectorAll("#tabs a")) {
    link.ariaCurrent = link.dataset.tab === shownTab.dataset.tab ? "page" : null;
  }
  if (openTab) {
    // The link that led here may now be hidden, and the keyboard would be lost with it.
    if (!document.activeElement.closest("#tabs")) shownTab.focus({ preventScroll: true });
    scrollTo(0, Math.min(scrollY, document.querySelector("body > header").offsetHeight));
  }
  openTab = shownTab;
  return shownTab;
}
