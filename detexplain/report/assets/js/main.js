// Lays the page out for its address.
import { closeScreen, state, withScroll } from "./address.js";
import { byId, copyCommand, showTrouble } from "./dom.js";
import { filtersOf } from "./filters.js";
import { showGallery, shownBoxes } from "./gallery.js";
import { showAddressedPicture, showStrips } from "./strips.js";
import { showTab } from "./tabs.js";
import { screens, showAddressedBox } from "./viewer.js";

screens.push(
  { key: "box", dialog: byId("viewer"), show: () => showAddressedBox(shownBoxes()) },
  { key: "picture", dialog: byId("viewer"), show: showAddressedPicture },
);
const stripsShown = showStrips();

async function render() {
  const address = state();
  const front = screens.find(({ key }) => address.has(key));
  for (const { dialog } of screens) if (dialog !== front?.dialog) closeScreen(dialog);
  if (!front) showTrouble("");
  await withScroll(async () => {
    const tab = showTab(address.get("tab"));
    if (tab.dataset.tab === "Boxes") await showGallery(filtersOf(address));
    tab.dispatchEvent(new Event("shown"));
    // The strips change the tab's height, but a screen need not wait for them.
    if (!front && tab.querySelector(".strip")) await stripsShown;
  });
  if (`${address}` === `${state()}`) await front?.show();
}

addEventListener("unhandledrejection", (event) => {
  // A fault of the script itself also goes to the console.
  if (event.reason.name === "Error") event.preventDefault();
  showTrouble(event.reason.message);
});
addEventListener("click", copyCommand);
addEventListener("hashchange", render);
render();
