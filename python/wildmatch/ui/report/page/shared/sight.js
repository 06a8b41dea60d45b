// Nothing is decided on until it has been on the screen for long enough to be seen.
import { button } from "shared/dom.js";

const MILLISECONDS = 500;
export const UNSEEN = "A key came before this pair could be seen, and was not counted for it.";

export class Sight {
  #seenAt = Infinity;
  #wait;
  #onChange;

  constructor(onChange = () => {}) {
    this.#onChange = onChange;
  }

  get isSeen() {
    return this.#seenAt < Infinity;
  }

  // The time runs from the next painting, which a hidden tab does not get.
  restart() {
    const wait = (this.#wait = {});
    const set = (time) => {
      if (wait !== this.#wait) return;
      this.#seenAt = time;
      this.#onChange(this.isSeen);
    };
    set(Infinity);
    requestAnimationFrame(() => setTimeout(() => set(performance.now()), MILLISECONDS));
  }

  // Whether a press at that time counts. One that does not starts the wait again, so that none of
  // a run of presses gets through.
  allows(time = performance.now()) {
    if (!this.isSeen) this.restart();
    return time >= this.#seenAt;
  }
}

// A button that may appear just where another one was pressed.
export function deliberate(label, action, properties) {
  const sight = new Sight((isSeen) => (made.ariaDisabled = !isSeen));
  const made = button(label, () => sight.allows() && action(), properties);
  sight.restart();
  return made;
}
