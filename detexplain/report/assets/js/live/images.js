// Every image of the run, and any photo that is dropped on the page.
import { byId, counted, make, showTrouble } from "../dom.js";
import { ask, live, serverAddress } from "../source.js";
import { showCard } from "../viewer.js";
import { openBench } from "./bench.js";

const IMAGES_PAGE = 60;
let named = [];

function showPlainly(src, name, { naturalWidth, naturalHeight }) {
  const figure = { title: "Photo", image: src, size: [naturalWidth, naturalHeight] };
  showCard({ title: name, figures: [figure] });
}

function imageTile([image, name]) {
  const src = serverAddress("photo", { image, side: 320 });
  const small = make("img", { loading: "lazy", alt: "", src });
  const caption = make("span", { className: "caption" }, name);
  const open = make("button", { type: "button" }, small, caption);
  open.onclick = () =>
    live.labels
      ? openBench(image, name)
      : showPlainly(serverAddress("photo", { image }), name, small);
  return make("div", { className: "tile" }, open);
}

function showMoreImages() {
  const count = byId("image-tiles").children.length;
  byId("image-tiles").append(...named.slice(count, count + IMAGES_PAGE).map(imageTile));
  byId("more-images").hidden = count + IMAGES_PAGE >= named.length;
}

function showImages() {
  const part = byId("image-name").value.toLowerCase();
  named = live.images.filter(([, name]) => name.toLowerCase().includes(part));
  byId("image-count").textContent = `${counted(named.length)} of ${counted(live.images.length)}`;
  byId("image-tiles").replaceChildren();
  showMoreImages();
}

async function addPhotos(files) {
  const [added, refusals] = [[], []];
  for (const file of files) {
    try {
      const { image, name } = await ask("upload", file, { name: file.name });
      live.images = [[image, name], ...live.images.filter(([known]) => known !== image)];
      added.push([image, file.name]);
    } catch (error) {
      refusals.push(`${file.name}: ${error.message}`);
    }
  }
  showImages();
  if (added.length) await openBench(...added[0]);
  showTrouble(refusals.join(" "));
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
  openBench(`${video.value}#${+frame.value}`, `${video.value}, frame ${+frame.value}`);
});
byId("image-name").oninput = showImages;
byId("more-images").onclick = showMoreImages;
showImages();
