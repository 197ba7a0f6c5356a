// Zooming and panning. The graph scrolls like any page, so keys, wheels and touch need no code.

import { byId } from "./dom.js";

const STEP = 1.25;
const [LEAST, MOST] = [0.05, 2];
/** Below this scale small text cannot be read, and is left out. */
const READABLE = 0.6;
const PADDING = 50;

export class Viewport {
  #frame = byId("viewport");
  #sheet = byId("sheet");
  #scale = 1;
  /** @type {{ stage: HTMLElement, width: number, height: number } | undefined} */
  #shown;

  constructor() {
    const frame = this.#frame;
    byId("zoom-in").addEventListener("click", () => this.#zoom(this.#scale * STEP));
    byId("zoom-out").addEventListener("click", () => this.#zoom(this.#scale / STEP));
    byId("zoom-fit").addEventListener("click", () => this.#zoom(this.#fitting()));
    frame.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      const scale = { "+": this.#scale * STEP, "-": this.#scale / STEP, 0: this.#fitting() }[key];
      if (scale && !ctrlKey && !metaKey) this.#zoom(scale);
    });
    frame.addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.#zoom(this.#scale * STEP ** (-event.deltaY / 100), event.clientX, event.clientY);
    });
    frame.addEventListener(
      "pointerdown",
      ({ target, pointerId, pointerType, offsetX, offsetY }) => {
        const isOnBar =
          target === frame && (offsetX > frame.clientWidth || offsetY > frame.clientHeight);
        const isOnLink = target instanceof Element && target.closest("a, button");
        if (pointerType === "mouse" && !isOnBar && !isOnLink) frame.setPointerCapture(pointerId);
      },
    );
    frame.addEventListener("pointermove", ({ pointerId, movementX, movementY }) => {
      if (frame.hasPointerCapture(pointerId)) frame.scrollBy(-movementX, -movementY);
    });
  }

  /**
   * @param {HTMLElement} stage
   * @param {{ width: number, height: number }} size
   * @param {boolean} isSameFlow Then the user's zoom and place are kept.
   */
  show(stage, { width, height }, isSameFlow) {
    this.#shown = { stage, width, height };
    this.#sheet.replaceChildren(stage);
    if (isSameFlow) return this.#zoom(this.#scale);
    const fitting = this.#fitting();
    this.#zoom(fitting >= READABLE ? fitting : Math.max(Math.min(this.#across(), 0.85), 0.7));
    this.#frame.scrollTo(0, 0);
    stage.querySelector("a, button")?.scrollIntoView({ block: "nearest", inline: "center" });
  }

  /**
   * Scrolls so that the top left corner of `element` is where that of `earlier` was.
   * @param {Element} element
   * @param {DOMRect} earlier
   */
  keep(element, earlier) {
    const { left, top } = element.getBoundingClientRect();
    this.#frame.scrollBy(left - earlier.left, top - earlier.top);
  }

  /** @param {string} text Stands in place of a graph. */
  say(text) {
    this.#shown = undefined;
    this.#sheet.replaceChildren(text);
    Object.assign(this.#sheet.style, { width: "", height: "" });
  }

  #across() {
    return (this.#frame.clientWidth - PADDING) / (this.#shown?.width || 1);
  }

  #fitting() {
    const down = (this.#frame.clientHeight - PADDING) / (this.#shown?.height || 1);
    return Math.min(this.#across(), down, 1);
  }

  /**
   * Keeps the point at `x`, `y` of the window where it is; by default the middle of the frame.
   * @param {number} wanted
   * @param {number} [x]
   * @param {number} [y]
   */
  #zoom(wanted, x, y) {
    if (!this.#shown) return;
    const { stage, width, height } = this.#shown;
    const [frame, before] = [
      this.#frame.getBoundingClientRect(),
      this.#sheet.getBoundingClientRect(),
    ];
    const [left, top] = [x ?? frame.left + frame.width / 2, y ?? frame.top + frame.height / 2];
    const scale = Math.min(Math.max(wanted, LEAST), MOST);
    const growth = scale / this.#scale;
    this.#scale = scale;
    stage.style.transform = `scale(${scale})`;
    stage.classList.toggle("far", scale < READABLE);
    Object.assign(this.#sheet.style, {
      width: `${width * scale}px`,
      height: `${height * scale}px`,
    });
    const after = this.#sheet.getBoundingClientRect();
    this.#frame.scrollBy(
      after.left + (left - before.left) * growth - left,
      after.top + (top - before.top) * growth - top,
    );
  }
}
