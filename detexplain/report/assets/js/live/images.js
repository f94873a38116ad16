// Every image of the run, and any photo that is dropped on the page.
import { keep, kept, note, openScreen, state } from "../address.js";
import { byId, counted, make, showTrouble } from "../dom.js";
import { ask, live, serverAddress } from "../source.js";
import { screens, showCard } from "../viewer.js";
import { openBench } from "./bench.js";

const IMAGES_PAGE = 60;
const imageFilters = { name: byId("image-name"), with: byId("image-class") };
let named = [];
let listedFor = null; // the filters that the tiles were built for

// Without a model, a photo can only be looked at.
async function showPlainly() {
  const image = state().get("photo");
  const photo = make("img", { src: serverAddress("photo", { image }) });
  await photo.decode();
  const size = [photo.naturalWidth, photo.naturalHeight];
  const title = live.images.find(([key]) => key === image)?.[1] ?? image;
  showCard({ title, figures: [{ title: "Photo", image: photo.src, size }] });
}

const openPhoto = (image, name) =>
  live.labels ? openBench(image, name) : openScreen({ photo: image });

function imageTile([image, name]) {
  const small = make("img", { loading: "lazy", alt: "" });
  small.src = serverAddress("photo", { image, side: 320 });
  const caption = make("span", { className: "caption" }, name);
  const open = make("button", { type: "button" }, small, caption);
  open.onclick = () => openPhoto(image, name);
  return make("div", { className: "tile" }, open);
}

function showMoreImages(more = IMAGES_PAGE) {
  const count = byId("image-tiles").children.length;
  const tiles = named.slice(count, count + more).map(imageTile);
  byId("image-tiles").append(...tiles);
  byId("more-images").hidden = count + more >= named.length;
  return tiles;
}

function showImages() {
  const [part, label] = Object.keys(imageFilters).map((name) => state().get(name) ?? "");
  const wanted = JSON.stringify([part, label, live.images.length]);
  if (wanted === listedFor) return;
  listedFor = wanted;
  [imageFilters.name.value, imageFilters.with.value] = [part, label];
  named = live.images.filter(
    ([, name, classes]) =>
      name.toLowerCase().includes(part.toLowerCase()) && (!label || classes.includes(label)),
  );
  byId("image-count").textContent = `${counted(named.length)} of ${counted(live.images.length)}`;
  byId("image-tiles").replaceChildren();
  showMoreImages(kept().built);
}

async function addPhotos(files) {
  const [added, refusals] = [[], []];
  for (const file of files) {
    try {
      const { image, name } = await ask("upload", file, { name: file.name });
      live.images = [[image, name, []], ...live.images.filter(([known]) => known !== image)];
      added.push([image, file.name]);
    } catch (error) {
      refusals.push(`${file.name}: ${error.message}`);
    }
  }
  showImages();
  // The photo's screen would clear the message.
  if (refusals.length) showTrouble(refusals.join(" "));
  else if (added.length) openBench(...added[0]);
}

if (live.labels) {
  byId("file").onchange = ({ target }) => addPhotos([...target.files]);
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    addPhotos([...event.dataTransfer.files]);
  });
}
byId("any-frame")?.addEventListener("submit", (event) => {
  event.preventDefault();
  const { video, frame } = event.target.elements;
  openPhoto(`${video.value}#${+frame.value}`, `${video.value}, frame ${+frame.value}`);
});
const imageClasses = [...new Set(live.images.flatMap(([, , classes]) => classes))].sort();
imageFilters.with.append(...imageClasses.map((name) => new Option(name, name)));
for (const [name, control] of Object.entries(imageFilters)) {
  control.oninput = () => {
    note({ [name]: control.value || null });
    showImages();
  };
}
byId("more-images").onclick = () => {
  showMoreImages()[0].firstChild.focus();
  keep({ built: byId("image-tiles").children.length });
};
byId("image-tiles").closest(".tab").addEventListener("shown", showImages);
if (!live.labels) screens.push({ key: "photo", dialog: byId("viewer"), show: showPlainly });
