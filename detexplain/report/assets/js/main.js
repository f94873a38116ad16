// Lays the page out for its address.
import { state } from "./address.js";
import { byId, copyCommand, showTrouble } from "./dom.js";
import { filtersOf } from "./filters.js";
import { showGallery, shownBoxes } from "./gallery.js";
import { showStrips } from "./strips.js";
import { showTab } from "./tabs.js";
import { showAddressedBox } from "./viewer.js";

async function render() {
  const address = state();
  showTab(address.get("tab"));
  if (byId("tiles") && address.get("tab") === "Boxes") await showGallery(filtersOf(address));
  await showAddressedBox(shownBoxes());
}

addEventListener("unhandledrejection", (event) => {
  // A fault of the script itself also goes to the console.
  if (event.reason.name === "Error") event.preventDefault();
  showTrouble(event.reason.message);
});
addEventListener("click", copyCommand);
addEventListener("hashchange", render);
render();
showStrips();
