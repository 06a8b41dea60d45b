// Drawing a box around the animal in its frame.
import { ask } from "shared/asking.js";
import { button, element, shape, within } from "shared/dom.js";
import { pictureOf } from "./parts.js";
import { get } from "./study.js";

const LEAST_SIDE = 8;

// Gives x, y, width and height in pixels of the frame, or null. The photo may be a promise, and the
// dialog opens before it is there, so that no key meant for the dialog goes elsewhere.
export function drawBox(photo) {
  return ask(
    "Drag a box around the animal",
    (answer) => {
      const outline = shape("rect", {});
      const frame = shape("svg", { class: "frame" });
      const keep = button("Use this box", () => answer(drawn), {
        className: "main",
        disabled: true,
      });
      let size, start, drawn;

      function draw([x1, y1], [x2, y2]) {
        drawn = [Math.min(x1, x2), Math.min(y1, y2), Math.abs(x2 - x1), Math.abs(y2 - y1)];
        ["x", "y", "width", "height"].forEach((name, place) =>
          outline.setAttribute(name, drawn[place]),
        );
      }

      function pointOf(event) {
        const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(
          frame.getScreenCTM().inverse(),
        );
        return [within(x, 0, size[0]), within(y, 0, size[1])];
      }

      async function load(shown) {
        if (!shown) return answer(null);
        const found = await get(`frames/${shown.id}`);
        const [width, height] = (size = found.size);
        frame.setAttribute("viewBox", `0 0 ${width} ${height}`);
        frame.append(shape("image", { href: pictureOf(shown, "frame"), width, height }), outline);
        if (found.box) draw(found.box.slice(0, 2), found.box.slice(2));
      }

      frame.onpointerdown = (event) => {
        if (!size) return;
        event.preventDefault();
        frame.setPointerCapture(event.pointerId);
        start = pointOf(event);
      };
      frame.onpointermove = (event) => {
        if (!frame.hasPointerCapture(event.pointerId)) return;
        draw(start, pointOf(event));
        keep.disabled = Math.min(drawn[2], drawn[3]) < LEAST_SIDE;
      };
      frame.onpointerup = () => keep.focus();
      Promise.resolve(photo)
        .then(load)
        .catch((error) => {
          answer(null);
          throw error;
        });
      return [frame, element("p", {}, keep)];
    },
    "large",
  );
}
