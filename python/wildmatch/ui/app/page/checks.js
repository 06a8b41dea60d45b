// Likely mistakes in the catalogue, each with its cure.
import { button, counted, element, fill, once } from "shared/dom.js";
import { deliberate } from "shared/sight.js";
import { enlarge, linkTo, thumbnail, whenAndWhere } from "./parts.js";
import { decide, get, shownIn, startJob } from "./study.js";

const merge = (old, kept) => [
  `Merge into ${kept.name}`,
  "merge",
  { name: old.name, into: kept.name },
];
// For each kind, its question and its cures, and what it means to dismiss it.
const KINDS = {
  same_animal: ([own, other]) => ({
    title: `Are ${own.name} and ${other.name} one animal?`,
    cures:
      own.count > other.count
        ? [merge(other, own), merge(own, other)]
        : [merge(own, other), merge(other, own)],
    denial: "They are two animals",
  }),
  wrong_name: ([own, other]) => ({
    title: `Is the photo on the left ${other.name}, and not ${own.name}?`,
    cures: [[`Move it to ${other.name}`, "name", { photos: [own.photos[0].id], name: other.name }]],
    denial: `It is ${own.name}`,
  }),
  two_animals: ([own], apart) => ({
    title: `Is ${own.name} two animals? These two sets of photos do not match.`,
    cures: [
      [`Split off the ${counted(apart.length, "photo")} on the left`, "new", { photos: apart }],
    ],
    denial: "It is one animal, perhaps from two sides",
  }),
};

function finding({ kind, about, sides, apart }) {
  const { title, cures, denial } = KINDS[kind](sides, apart);
  const pair = sides.map((side) => side.photos[0]);
  const half = (side, place) => {
    const shown = side.photos.map((photo) =>
      thumbnail(photo, {
        onclick: once(() => enlarge(place ? [pair[0], photo] : [photo, pair[1]], title)),
      }),
    );
    const caption = element(
      "p",
      {},
      element("strong", {}, linkTo(side.id, side.name)),
      ` ${whenAndWhere(pair[place])}`,
    );
    return element("div", {}, element("div", { className: "lead" }, shown), caption);
  };
  return element(
    "section",
    { className: `panel finding ${kind}` },
    element("h2", {}, title),
    element("div", { className: "halves" }, sides.map(half)),
    element(
      "div",
      { className: "bar" },
      cures.map(([label, action, content], place) =>
        deliberate(label, () => decide(action, { ...content, ...shownIn(...sides) }), {
          className: place ? "" : "main",
        }),
      ),
      deliberate(denial, () => decide("dismiss", { ...about, ...shownIn(...sides) })),
      button("Compare closely", () => enlarge(pair, title)),
    ),
  );
}

function disagreement({ subject, field, claims }) {
  const keep = ({ value, who, decision }) =>
    deliberate(`Keep ${value || "none"}, from ${who || "the station table"}`, () =>
      decide("settle", { decision }),
    );
  return element(
    "section",
    { className: "panel finding disagreement" },
    element("h2", {}, `Which is the ${field} of ${subject}?`),
    element("p", { className: "note" }, "Two copies of the study differ. The last holds for now."),
    element("div", { className: "bar" }, claims.map(keep)),
  );
}

function verdictOn(found, isChecking) {
  if (isChecking) return "Matching the catalogue against itself. You can go on working meanwhile.";
  if (!found.canCheck) return "Confirm at least two individuals first.";
  if (!found.isChecked) return "The catalogue has not been checked yet.";
  const since = `The catalogue has had ${counted(found.since, "change")} since it was checked.`;
  if (!found.count)
    return found.since ? since : `Nothing ${found.disagreements.length ? "else " : ""}looks wrong.`;
  return [
    `${counted(found.count, "doubt")}, the likeliest of each kind first.`,
    found.count > found.findings.length ? "More appear as you settle these." : "",
    found.since ? since : "",
  ].join(" ");
}

export async function checks() {
  const top = element("div", { className: "bar" });
  const list = element("div");
  let isAskedFor = false;

  async function draw() {
    const { job } = await get("status"); // First, so that the findings are no older than it.
    const found = await get("checks");
    // "Nothing looks wrong" can be said only of the catalogue as it is now.
    const isDue = found.canCheck && !found.count && (!found.isChecked || found.since > 0);
    const starts = isDue && !job?.isRunning && !job?.error;
    if (starts) await startJob("check");
    const isChecking = starts || (job?.isRunning && job.name === "check");
    const again = () => {
      isAskedFor = true;
      return startJob("check").then(draw);
    };
    fill(
      top,
      element("h1", {}, "Checks"),
      element("span", { className: "verdict" }, verdictOn(found, isChecking)),
      button("Check again", again, { disabled: !found.canCheck || starts || job?.isRunning }),
    );
    // Doubts do not move under the pointer unasked.
    if (!isAskedFor && found.count && list.querySelector(".halves")) return;
    isAskedFor &&= isChecking;
    fill(list, found.disagreements.map(disagreement), found.findings.map(finding));
  }

  await draw();
  return { element: element("div", { className: "page" }, top, list), follow: draw };
}
