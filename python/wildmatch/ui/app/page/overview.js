// The count, what is left to do, and the exports.
import { button, counted, element, fill, number } from "shared/dom.js";
import { browse } from "./browsing.js";
import { densityPanel } from "./density.js";
import { exporting } from "./exporting.js";
import { note, panel, plot, table } from "./parts.js";
import { announce, get, post, startJob, toast } from "./study.js";

function count({ census, oneSided: [left, right], groups, left: answers }) {
  const flanks =
    left > 0 &&
    right > 0 &&
    `${number(left)} are known only from the left and ${number(right)} only from the right, so some may have two names. The lower figure allows for that.`;
  const interval =
    census.low < census.high && ` between ${number(census.low)} and ${number(census.high)}`;
  const basis = interval
    ? `At least ${number(census.low)} are almost surely different animals. Photos that match nothing may show more, up to ${number(census.high)}, or may have failed to match. This is a 90% interval.`
    : groups
      ? "The photos that are left will hardly change this."
      : "All are confirmed.";
  const outlook =
    interval &&
    !answers &&
    "No pair is left that is likely enough to ask about. If you know two names to be one animal, merge them in the Catalogue.";
  return [
    element(
      "p",
      { className: "figure" },
      element("strong", {}, number(census.individuals)),
      interval,
    ),
    element("p", {}, basis),
    (interval || groups > 0) && note(`${number(census.confirmed)} have a name. `, outlook),
    flanks && note(flanks),
  ];
}

function work({ photos, groups, left, unmatched, shouldLearn, learned }, status, start) {
  const job = (label, name, isDue, lane = status.job) =>
    button(label, () => start(name), { disabled: lane?.isRunning, className: isDue ? "main" : "" });
  const link = element("a", { href: "#review" }, `About ${counted(left, "answer")}`);
  const open = left
    ? [link, groups ? ` for ${counted(photos.waiting, "photo")}.` : " on names that are in doubt."]
    : groups
      ? `The review is done, but ${counted(photos.waiting, "photo")} could not be told.`
      : "Nothing is left to review.";
  const learnt =
    learned &&
    `It last learned from ${counted(learned.photos, "photo")}, which ${learned.model ? "helped" : "did not help"}.`;
  return panel(
    "Left to do",
    element("progress", {
      value: photos.confirmed + photos.unusable,
      max: photos.confirmed + photos.unusable + photos.waiting,
    }),
    element(
      "p",
      {},
      open,
      ` ${number(photos.confirmed)} are confirmed, and ${number(photos.unusable)} unusable.`,
    ),
    groups > 0 &&
      element(
        "p",
        {},
        job("Match again", "match", unmatched),
        note(
          unmatched
            ? `${counted(unmatched, "group")} have no candidates until you do.`
            : "Uses the names and boxes as they are now.",
        ),
      ),
    shouldLearn &&
      element(
        "p",
        {},
        job("Learn the coat", "learn", true, status.learning),
        note("It takes about 5 minutes, and then matches again. You can review meanwhile."),
      ),
    learnt && note(learnt),
  );
}

function discovery({ photos }) {
  if (!photos.confirmed) return note("It appears as you confirm photos.");
  return [
    plot("discovery", "Individuals against encounters", 600, 290),
    note("While the curve still climbs, there are animals that you have not seen."),
  ];
}

function sessionTable(sessions) {
  const counts = (one) => [one.photos, one.waiting, one.individuals, one.first].map(number);
  const rows = sessions.map((one) => [one.name || "None", ...counts(one)]);
  return table(["Session", "Photos", "To review", "Individuals", "First seen"], rows, "");
}

async function offerToFind(place) {
  const { count, example } = await get("missing");
  if (!count) return;
  async function search() {
    const folder = await browse("Which folder are they in now?");
    if (!folder) return;
    toast(`Found ${counted((await post("find", { folder })).found, "file")}.`);
    announce("stale");
  }
  const words = element(
    "p",
    {},
    `${counted(count, "file")} cannot be found, such as ${example}. Review goes on with the pictures that the study keeps. To export the files, connect their disk or say where they went.`,
  );
  fill(place, element("div", { className: "warning" }, words, button("Find them…", search)));
}

export async function overview() {
  const [missing, curve, sessions] = [element("div"), element("div"), element("div")];
  const panels = element("div", { className: "columns" });
  let plotted, exports;

  // What the user has put in the export form stays.
  async function draw() {
    const [about, status] = await Promise.all([get("overview"), get("status")]);
    const start = (name) => startJob(name).then(draw);
    fill(panels, panel("Individuals", count(about)), work(about, status, start));
    fill(sessions, sessionTable(about.sessions));
    if (plotted !== about.decisions) fill(curve, discovery(about));
    plotted = about.decisions;
    exports ??= exporting(about);
    exports.follow(about, status.export);
    if (!about.isCurrent && panels.isConnected) get("upcoming").then(draw);
    return about;
  }

  const about = await draw();
  offerToFind(missing);
  if (!about.isCurrent) get("upcoming").then(draw);
  const rest = element(
    "div",
    { className: "columns" },
    panel("Discovery curve", curve),
    element("div", {}, exports.element, panel("Sessions", sessions)),
  );
  const page = element("div", { className: "page" }, missing, panels, densityPanel(about), rest);
  return { element: page, follow: draw };
}
