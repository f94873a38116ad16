// The tab, the filters and the open box live in the address, so that a reload keeps them.

export const state = () => new URLSearchParams(location.hash.slice(1));

// With `replace`, Back passes over the change. Null removes a value.
export function go(changes, { replace = false, from = state() } = {}) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) from.delete(name);
    else from.set(name, value);
  }
  history[replace ? "replaceState" : "pushState"](null, "", `#${from}`);
  dispatchEvent(new Event("hashchange"));
}
