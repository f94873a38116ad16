// Work that takes many passes: its progress, and a way to cancel it.
import { button, make, showTrouble } from "../dom.js";
import { ask } from "../source.js";

const POLL_MS = 150;

// `show` gets the result, unless the job fails or is cancelled. `from` is the button that
// asked, and `subject` names what it asked about.
export async function runJob(path, question, from, subject, show) {
  showTrouble("");
  from.disabled = true;
  let cancel = false;
  const bar = make("progress", { max: 1, value: 0 });
  const stop = button("Cancel", () => {
    cancel = true;
  });
  const words = make("span", {}, `${subject}: waiting for the model. `);
  const panel = make("p", { className: "job warning", role: "status" }, bar, words, stop);
  from.closest("aside").prepend(panel);
  stop.focus();
  try {
    const { job } = await ask(path, question);
    for (let isShown = false; ; ) {
      const status = await ask("job", { job, cancel });
      bar.value = status.passes / status.most_passes;
      if (status.passes) words.textContent = `${subject}: ${status.passes} passes so far. `;
      if (status.result && !isShown) {
        isShown = true;
        panel.remove();
        from.disabled = false;
        show(status.result);
      }
      if (status.is_over) return status.failure && showTrouble(status.failure);
      await new Promise((done) => setTimeout(done, POLL_MS));
    }
  } finally {
    panel.remove();
    from.disabled = false;
  }
}
