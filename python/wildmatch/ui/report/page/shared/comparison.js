// Pictures side by side, which zoom and pan together, with lines between their matching marks.
import { button, element, fill, shape, within } from "shared/dom.js";

const MOST_ZOOM = 12;
const ZOOM_STEP = 1.5;
const GAMMAS = [1, 1.6, 2.4];
const KEPT = 12;
const PATIENCE = 400; // Milliseconds that the pictures wait for their angle.
const recent = new Map();
let filters = 0;

// The picture, ready to be painted. Ask early, and `show` has nothing to wait for.
export async function decoded(src) {
  const image = recent.get(src) ?? element("img", { src, alt: "The animal", draggable: false });
  recent.delete(src);
  recent.set(src, image);
  if (recent.size > KEPT) recent.delete(recent.keys().next().value);
  await image.decode().catch(() => recent.delete(src));
  return image;
}

class Pane {
  degrees = 0; // As the user turned it.
  angle = 0; // To lie as the other picture does.

  constructor(redraw) {
    this.turn = () => {
      this.degrees += 90;
      redraw();
    };
    const id = `brightness-${filters++}`;
    this.curves = ["R", "G", "B"].map((channel) => shape(`feFunc${channel}`, { type: "gamma" }));
    const filter = shape("filter", { id, "color-interpolation-filters": "sRGB" });
    filter.append(shape("feComponentTransfer", {}, this.curves));
    this.filter = `url(#${id})`;
    this.window = element("div", { className: "window" });
    this.slider = element("input", {
      type: "range",
      min: 0.6,
      max: 4,
      step: 0.1,
      ariaLabel: "Brightness",
    });
    this.slider.oninput = () => this.brighten(this.slider.value);
    this.slider.onpointerup = () => this.slider.blur();
    const tools = element(
      "div",
      { className: "own" },
      "Brightness",
      this.slider,
      button("Turn", null, { onclick: () => this.turn() }),
    );
    this.element = element(
      "div",
      { className: "pane" },
      this.window,
      tools,
      shape("svg", {}, filter),
    );
    this.brighten(1);
  }

  brighten(gamma) {
    this.slider.value = gamma;
    for (const curve of this.curves) curve.setAttribute("exponent", 1 / gamma);
    this.window.style.filter = Number(gamma) === 1 ? "" : this.filter;
  }

  show(image) {
    if (image.src !== this.image?.src) this.own = [0, 0];
    this.image = image;
    const lost = element("p", {}, "This photo cannot be read. It may have been moved.");
    fill(this.window, image.naturalWidth ? image : lost);
  }

  // The picture's width and height on the screen before any zoom, and the scale that gives them.
  get fitted() {
    const [width, height] = [this.image.naturalWidth || 1, this.image.naturalHeight || 1];
    const radians = ((this.degrees + this.angle) * Math.PI) / 180;
    const [cos, sin] = [Math.cos(radians), Math.sin(radians)].map(Math.abs);
    const size = [width * cos + height * sin, width * sin + height * cos];
    const scale = Math.min(this.element.clientWidth / size[0], this.element.clientHeight / size[1]);
    return [scale * size[0], scale * size[1], scale];
  }

  place(zoom, pan) {
    const [width, height, scale] = this.fitted;
    this.matrix = new DOMMatrix()
      .translate(this.element.clientWidth / 2, this.element.clientHeight / 2)
      .scale(zoom)
      .translate((pan[0] + this.own[0]) * width, (pan[1] + this.own[1]) * height)
      .rotate(this.degrees + this.angle)
      .scale(scale)
      .translate(-this.image.naturalWidth / 2, -this.image.naturalHeight / 2);
    this.image.style.transform = this.matrix.toString();
  }

  // Where a point that is given in fractions of the picture lies, or null if it is out of sight.
  locate(across, down) {
    const point = { x: across * this.image.naturalWidth, y: down * this.image.naturalHeight };
    const { x, y } = this.matrix.transformPoint(point);
    const { clientWidth, clientHeight, offsetLeft } = this.element;
    return x < 0 || y < 0 || x >= clientWidth || y >= clientHeight ? null : [x + offsetLeft, y];
  }
}

export class Comparison {
  #zoom = 1;
  #pan = [0, 0];
  #shown = [];
  #marks = [];
  #showings = 0;
  #panes = [0, 1].map(() => new Pane(() => this.#draw()));
  #lines = shape("svg", { class: "marks" });
  #stage = element("div", { className: "stage" });
  #note = element("span", { className: "note", ariaLive: "polite" });
  #toggle = button("Marks", () => this.#toggleMarks(), { key: "M" });
  #findMarks;

  constructor({ marks = false } = {}) {
    this.#toggle.ariaPressed = marks;
    const zoomBy = (factor) => () => this.#zoomBy(factor);
    this.keys = {
      "+": zoomBy(ZOOM_STEP),
      "=": zoomBy(ZOOM_STEP),
      "-": zoomBy(1 / ZOOM_STEP),
      0: () => this.#fit(),
      b: () => this.#brighten(),
      q: () => this.#shown.forEach((pane) => pane.turn()),
      w: () => this.#shown.at(-1)?.turn(),
      m: () => this.#toggleMarks(),
    };
    const repeatable = (label, key) =>
      button(label, null, { key, onclick: this.keys[key.toLowerCase()] });
    const tools = [repeatable("Zoom in", "+"), repeatable("Out", "-"), repeatable("Fit", "0")];
    tools.push(repeatable("Brighter", "B"), repeatable("Turn both", "Q"));
    tools.push(repeatable("Turn one", "W"), this.#toggle, this.#note);
    this.element = element(
      "div",
      { className: "comparison" },
      this.#stage,
      element("div", { className: "tools" }, tools),
    );
    this.#panes.forEach((pane) => this.#listenTo(pane));
    new ResizeObserver(() => this.#draw()).observe(this.#stage);
  }

  // `sources` are one or two addresses. `findMarks` gives, or promises, rows of x and y in the first
  // picture, x and y in the second, and strength, all from 0 to 1. False if a later call overtook it.
  // `angle` promises the degrees by which the second must be turned to lie as the first does.
  async show(sources, findMarks, { keepView = false, angle } = {}) {
    const showing = ++this.#showings;
    const images = await Promise.all(sources.map(decoded));
    // One file may stand on both sides.
    if (images[0] === images[1]) await (images[1] = images[0].cloneNode()).decode().catch(() => {});
    if (angle) await Promise.race([angle, new Promise((end) => setTimeout(end, PATIENCE))]);
    if (showing !== this.#showings) return false;
    const [first, second] = this.#panes;
    if (!keepView) first.degrees = 0;
    if (!keepView || images[1]?.src !== second.image?.src) second.degrees = first.degrees;
    second.angle = 0;
    angle?.then((degrees) => {
      if (showing !== this.#showings) return;
      second.angle = degrees;
      this.#draw();
    });
    this.#shown = this.#panes.slice(0, images.length);
    this.#shown.forEach((pane, place) => pane.show(images[place]));
    fill(
      this.#stage,
      this.#shown.map((pane) => pane.element),
      this.#lines,
    );
    if (!keepView) {
      this.#panes.forEach((pane) => pane.brighten(1));
      this.#fit();
    }
    this.#findMarks = images.length === 2 && findMarks;
    this.#toggle.hidden = !this.#findMarks;
    this.#updateMarks();
    return true;
  }

  #toggleMarks() {
    this.#toggle.ariaPressed = this.#toggle.ariaPressed !== "true";
    this.#updateMarks();
  }

  async #updateMarks() {
    const finder = this.#toggle.ariaPressed === "true" && this.#findMarks;
    const set = (marks, note) => {
      if (finder && (finder !== this.#findMarks || this.#toggle.ariaPressed !== "true")) return;
      this.#marks = marks;
      this.#note.textContent = note;
      this.#draw();
    };
    if (!finder)
      return set([], "Scroll to zoom, and drag to move. With Shift, one photo moves alone.");
    set([], "Looking for marks…");
    try {
      const marks = await finder();
      const advice = "A true match has many bright lines, nearly parallel, between the same marks.";
      set(marks, marks.length ? advice : "No marks match.");
    } catch (error) {
      set([], error.message);
    }
  }

  #brighten() {
    const gamma = GAMMAS.find((one) => one > this.#panes[0].slider.value) ?? 1;
    this.#panes.forEach((pane) => pane.brighten(gamma));
  }

  #fit() {
    this.#zoom = 1;
    this.#pan = [0, 0];
    this.#panes.forEach((pane) => (pane.own = [0, 0]));
    this.#draw();
  }

  // `still` is the point that stays put: from the pane's centre, in widths and heights of the picture.
  #zoomBy(factor, still = [0, 0]) {
    const zoom = within(this.#zoom * factor, 1, MOST_ZOOM);
    this.#pan = this.#pan.map((part, axis) => part + still[axis] * (1 / zoom - 1 / this.#zoom));
    this.#zoom = zoom;
    this.#draw();
  }

  #listenTo(pane) {
    const inPictures = (x, y) => [x / pane.fitted[0], y / pane.fitted[1]];
    const pointer = (event) => {
      const { left, top, width, height } = pane.element.getBoundingClientRect();
      return inPictures(event.clientX - left - width / 2, event.clientY - top - height / 2);
    };
    const onWheel = (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.#zoomBy(Math.exp(-within(pixels, -200, 200) / 400), pointer(event));
    };
    pane.window.addEventListener("wheel", onWheel, { passive: false });
    pane.window.ondblclick = (event) =>
      this.#zoom > 1 ? this.#fit() : this.#zoomBy(3, pointer(event));
    let last;
    pane.window.onpointerdown = (event) => {
      pane.window.setPointerCapture(event.pointerId);
      last = event;
    };
    pane.window.onpointermove = (event) => {
      if (!pane.window.hasPointerCapture(event.pointerId)) return;
      const step = inPictures(event.clientX - last.clientX, event.clientY - last.clientY);
      const moved = event.shiftKey ? pane.own : this.#pan;
      step.forEach((part, axis) => (moved[axis] += part / this.#zoom));
      last = event;
      this.#draw();
    };
  }

  #draw() {
    const reach = 0.5 - 0.5 / this.#zoom ** 2;
    this.#pan = this.#pan.map((part) => within(part, -reach, reach));
    this.#shown.forEach((pane) => pane.place(this.#zoom, this.#pan));
    const matches =
      this.#shown.length < 2
        ? []
        : this.#marks.map((mark) => {
            const ends = this.#shown.map((pane, side) =>
              pane.locate(mark[2 * side], mark[2 * side + 1]),
            );
            const [[x1, y1], [x2, y2]] = ends.map((end) => end ?? []);
            const rings = ends.map(
              (end) => end && shape("circle", { cx: end[0], cy: end[1], r: 7 }),
            );
            const line = ends.every(Boolean) && shape("line", { x1, y1, x2, y2 });
            return shape("g", { opacity: 0.25 + 0.75 * mark[4] }, line, rings);
          });
    fill(this.#lines, matches);
  }
}
