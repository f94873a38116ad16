// Work that takes many passes: its progress, and a way to cancel it.
import { button, make, showTrouble } from "../dom.js";
import { ask } from "../source.js";

const POLL_MS = 100;

// Returns the job's result, or null if it fails or is cancelled. `from` is the button that asked,
// and `subject` names what it asked about.
export async function runJob(path, question, from, subject) {
  if (from.ariaDisabled === "true") return null;
  showTrouble("");
  from.ariaDisabled = true;
  let cancel = false;
  const bar = make("progress", { max: 1, value: 0 });
  const stop = button("Cancel", () => {
    cancel = true;
  });
  const words = make("span", {}, `${subject}: waiting for the model. `);
  const panel = make("p", { className: "job warning", role: "status" }, bar, words, stop);
  from.closest("dialog").querySelector(".jobs").append(panel);
  stop.focus();
  try {
    const { job } = await ask(path, question);
    for (;;) {
      const status = await ask("job", { job, cancel });
      bar.value = status.passes / status.most_passes;
      if (status.passes) words.textContent = `${subject}: ${status.passes} passes so far. `;
      if (status.failure) showTrouble(status.failure);
      // A cancelled job ends with the passes that it is making, which the page need not wait for.
      if (status.is_over || status.cancelled) return status.result;
      await new Promise((done) => setTimeout(done, POLL_MS));
    }
  } finally {
    from.ariaDisabled = false;
    if (document.activeElement === stop) {
      (from.isConnected ? from : panel.closest("dialog").querySelector("[autofocus]")).focus();
    }
    panel.remove();
  }
}
