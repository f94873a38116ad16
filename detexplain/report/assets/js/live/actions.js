// The buttons that a live page adds to a box's card, and to a finding's picture.
import { state, stepScreen } from "../address.js";
import { button } from "../dom.js";
import { keepEntry, live } from "../source.js";
import { cardActions } from "../viewer.js";
import { openBench } from "./bench.js";
import { runJob } from "./jobs.js";

// The id lets the button keep the focus when its card is drawn again.
const action = (id, text, onclick) => Object.assign(button(text, onclick), { id });

function boxActions({ image, subject, file, title }) {
  const [card, frame] = ["box", "frame"].map((name) => state().get(name));
  const job = (id, text, path, question) =>
    action(id, text, async ({ target }) => {
      const result = await runJob(path, { image, card, ...question }, target, title);
      if (!result) return;
      keepEntry(result);
      if (state().get("box") !== card || state().get("frame") !== frame) return;
      stepScreen({ box: result.name, view: result.view ?? null, frame });
    });
  const { xyxy: box, label, versus = null, error, isExplained } = subject;
  const explainWith = (model, index) => {
    const words = model ? `Explain with ${model}` : "Explain";
    return job(`explain-${index}`, words, "explain", {
      model,
      box,
      label,
      versus,
      seed: live.seed,
    });
  };
  const chosen = isExplained ? subject : { ...subject, card, frame };
  return [
    ...(isExplained ? [] : live.models.map(explainWith)),
    error && job("cause", "Find its cause", "cause", { error }),
    action("what-if", "What if, or why not", () => openBench(image, file, { chosen })),
  ];
}

// Returns the key of the photo or the video frame that a finding's picture was made from.
function photoNamed(file) {
  const [, video, frame] = file.match(/^(.*), frame ([\d,]*\d)/) ?? [];
  if (video in live.videos) return `${video}#${frame.replaceAll(",", "")}`;
  return live.images.find(([, name]) => name === file)?.[0];
}

function pictureActions({ file, files = [file] }) {
  const name = files.find(photoNamed);
  const open = () => openBench(photoNamed(name), name, { tool: "paint" });
  return name ? [action("paint-on", "Paint on this photo", open)] : [];
}

if (live.labels) cardActions.push((card) => (card.subject ? boxActions : pictureActions)(card));
