// Templates, and state that outlives a view. A value in a template is always text, never markup.

import { useLayoutEffect, useReducer } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export { useEffect, useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
export { render } from "./vendor/preact.js";
export const html = htm.bind(h);

// A value that draws again every component that has called `use`.
export class Shared {
  #watchers = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    this.value = value;
    for (const watcher of this.#watchers) watcher();
  }

  use() {
    const [, redraw] = useReducer((count) => count + 1, 0);
    useLayoutEffect(() => {
      this.#watchers.add(redraw);
      return () => this.#watchers.delete(redraw);
    }, []);
    return this.value;
  }
}
