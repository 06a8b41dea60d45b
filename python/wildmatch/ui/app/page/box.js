// Drawing a box around the animal in its frame.
import { ask } from "shared/asking.js";
import { button, element, shape, within } from "shared/dom.js";
import { pictureOf } from "./parts.js";
import { get } from "./study.js";

const LEAST_SIDE = 8;

// Gives x, y, width and height in pixels of the frame, or null.
export async function drawBox(photo) {
  const { size, box } = await get(`frames/${photo.id}`);
  return ask(
    "Drag a box around the animal",
    (answer) => {
      const outline = shape("rect", {});
      const image = shape("image", {
        href: pictureOf(photo, "frame"),
        width: size[0],
        height: size[1],
      });
      const frame = shape(
        "svg",
        { class: "frame", viewBox: `0 0 ${size[0]} ${size[1]}` },
        image,
        outline,
      );
      const keep = button("Use this box", () => answer(drawn), {
        className: "main",
        disabled: true,
      });
      let start, drawn;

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

      frame.onpointerdown = (event) => {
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
      if (box) draw(box.slice(0, 2), box.slice(2));
      return [frame, element("p", {}, keep)];
    },
    "large",
  );
}
