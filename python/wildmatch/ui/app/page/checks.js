// Likely mistakes in the catalogue, each with its cure.
import { button, counted, element, once } from "shared/dom.js";
import { enlarge, linkTo, thumbnail, whenAndWhere } from "./parts.js";
import { decide, get, post, startJob } from "./study.js";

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
        button(label, () => decide(action, content), { className: place ? "" : "main" }),
      ),
      button(denial, () => decide("dismiss", about)),
      button("Compare closely", () => enlarge(pair, title)),
    ),
  );
}

function disagreement({ subject, field, claims }) {
  const keep = ({ value, who, decision }) =>
    button(`Keep ${value || "none"}, from ${who || "the station table"}`, () =>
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

export async function checks() {
  const [found, status] = await Promise.all([get("checks"), get("status")]);
  const isFirst =
    found.canCheck && !found.isChecked && !status.job?.isRunning && !status.job?.error;
  const { job } = isFirst ? await post("jobs/check") : status;
  const isChecking = job?.isRunning && job.name === "check";
  let verdict = found.count
    ? `${counted(found.count, "doubt")}, the likeliest of each kind first.`
    : `Nothing ${found.disagreements.length ? "else " : ""}looks wrong.`;
  if (found.count > found.findings.length) verdict += " More appear as you settle these.";
  if (found.since)
    verdict += ` The catalogue has had ${counted(found.since, "change")} since it was checked.`;
  if (!found.isChecked)
    verdict = found.canCheck
      ? "The catalogue has not been checked yet."
      : "Confirm at least two individuals first.";
  if (isChecking)
    verdict = "Matching the catalogue against itself. You can go on working meanwhile.";
  const again = button("Check again", () => startJob("check"), {
    disabled: !found.canCheck || Boolean(job?.isRunning),
  });
  const top = element(
    "div",
    { className: "bar" },
    element("h1", {}, "Checks"),
    element("span", { className: "verdict" }, verdict),
    again,
  );
  return {
    element: element(
      "div",
      { className: "page" },
      top,
      found.disagreements.map(disagreement),
      found.findings.map(finding),
    ),
    followsJobs: true,
  };
}
