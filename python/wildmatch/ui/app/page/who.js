// Who is in a photo that was dropped on the app? Nothing is added to the study.
import { Comparison } from "shared/comparison.js";
import { button, element, fill } from "shared/dom.js";
import { drawBox } from "./box.js";
import {
  angleOf,
  candidateLabel,
  chance,
  linkTo,
  marksOf,
  pictureOf,
  whenAndWhere,
} from "./parts.js";
import { post, upload } from "./study.js";

const LIKELY = 0.5;
const OBSTACLES = {
  "no coat to see": "No coat can be seen",
  "another species": "This looks like another species",
};
const page = element("div", { className: "review who" });
const comparison = new Comparison();
let latest;

function picker(label) {
  const input = element("input", {
    type: "file",
    accept: "image/*",
    hidden: true,
    onchange: () => input.files[0] && identify(input.files[0]),
  });
  return [input, button(label, () => input.click())];
}

function say(title, words) {
  fill(
    page,
    element(
      "div",
      { className: "finished" },
      element("h1", {}, title),
      element("p", {}, words),
      picker("Choose a photo"),
    ),
  );
}

async function search(finding) {
  const own = (latest = {});
  say("Looking…", "The first search reads the whole catalogue. Later ones are quick.");
  try {
    const found = await finding();
    if (own === latest) await show(found, 0);
  } catch (error) {
    if (own === latest) say("That did not work", error.message);
  }
}

async function show(found, place, keepView) {
  const { photo, candidates, none, obstacle } = found;
  const other = candidates[place];
  const pair = [photo, other?.photo].filter(Boolean);
  await comparison.show(
    pair.map((one) => pictureOf(one, "large")),
    other && marksOf(...pair),
    { keepView, angle: other && angleOf(...pair) },
  );
  const title =
    OBSTACLES[obstacle] ??
    (candidates[0]?.probability >= LIKELY
      ? `Probably ${candidates[0].name}`
      : "No match is likely");
  const rest = !obstacle && element("span", { className: "note" }, `None of them: ${chance(none)}`);
  const chips = candidates.map((one, n) =>
    button(candidateLabel(one.name, one.probability), () => show(found, n, true), {
      ariaPressed: one === other,
    }),
  );
  const box = async () => {
    const drawn = await drawBox(photo);
    if (drawn) search(() => post(`dropped/${photo.id}`, { box: drawn }));
  };
  const guess = element(
    "span",
    { className: "note" },
    "This is a guess. The photo is not added to the study.",
  );
  const about =
    other &&
    element(
      "p",
      {},
      element("strong", {}, linkTo(other.individual, other.name)),
      ` ${whenAndWhere(other.photo)}`,
    );
  fill(
    page,
    element(
      "header",
      {},
      element("h1", {}, title),
      guess,
      element("div", { className: "candidates" }, chips),
      rest,
    ),
    comparison.element,
    element(
      "div",
      { className: "halves" },
      element(
        "div",
        { className: "bar" },
        button("Draw a box around the animal", box),
        picker("Another photo"),
      ),
      about,
    ),
  );
}

export function identify(file) {
  location.hash = "who";
  return search(async () => post(`dropped/${(await upload(file)).photo}`));
}

export function who() {
  if (!latest)
    say(
      "Who is this?",
      "Drop a photo anywhere on this window, and see which individuals it is most like.",
    );
  return { element: page, keys: comparison.keys };
}
