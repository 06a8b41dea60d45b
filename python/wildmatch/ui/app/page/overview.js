// The count, what is left to do, and the exports.
import { button, counted, element, fill, number } from "shared/dom.js";
import { densityPanel } from "./density.js";
import { inTab } from "./kept.js";
import { field, menu, panel, plot } from "./parts.js";
import { announce, get, post, startJob, toast } from "./study.js";

const FORMATS = [
  ["mark", "Capture histories for MARK"],
  ["secr", "Captures and traps for secr"],
  ["camtrapr", "Records for camtrapR"],
  ["camtrap-dp", "Camtrap DP"],
  ["wildbook", "Wildbook's bulk import"],
  ["table", "A table of the confirmed photos"],
];
const FLANKS = [
  ["", "Both together"],
  ["left", "Left only"],
  ["right", "Right only"],
  ["apart", "Each in its own file"],
];
const note = (...words) => element("p", { className: "note" }, ...words);

function count({ census, oneSided: [left, right], groups, pairs }) {
  const flanks =
    left > 0 &&
    right > 0 &&
    `${number(left)} are known only from the left and ${number(right)} only from the right, so some may have two names. The lower figure allows for that.`;
  const interval =
    census.low < census.high && ` between ${number(census.low)} and ${number(census.high)}`;
  const basis = groups
    ? `${number(census.confirmed)} are confirmed. The rest is an estimate from the photos that are left, with a 90% interval.`
    : "All are confirmed.";
  return [
    element(
      "p",
      { className: "figure" },
      element("strong", {}, number(census.individuals)),
      interval,
    ),
    element("p", {}, basis),
    pairs > 0 && note(`${number(pairs)} may be here under two names. Review asks about them.`),
    flanks && note(flanks),
  ];
}

function work({ photos, groups, pairs, unmatched, shouldLearn, learned }, isBusy, start) {
  const job = (label, name, isDue) =>
    button(label, () => start(name), { disabled: isBusy, className: isDue ? "main" : "" });
  const left = groups
    ? [
        element("a", { href: "#review" }, `${counted(photos.waiting, "photo")} to review`),
        `, in ${counted(groups, "group")}.`,
      ]
    : pairs
      ? element("a", { href: "#review" }, `${counted(pairs, "individual")} to compare.`)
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
      left,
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
        job("Learn the coat", "learn", true),
        note(
          "Enough is confirmed for this. It takes about 15 minutes, and you can review meanwhile.",
        ),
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
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element(tag, {}, cell)),
    );
  const counts = (one) => [one.photos, one.waiting, one.individuals, one.first].map(number);
  const header = row("th", ["Session", "Photos", "To review", "Individuals", "First seen"]);
  return element(
    "table",
    {},
    header,
    sessions.map((one) => row("td", [one.name || "None", ...counts(one)])),
  );
}

function exporting({ sessions, hasStations }) {
  const result = element("div", { className: "exported", ariaLive: "polite" });
  const names = sessions.map((one) => one.name).filter(Boolean);
  const fields = {
    to: field("Format", menu(FORMATS, { name: "to", onchange: showFields })),
    session: field(
      "Session",
      menu([["", "All"], ...names.map((name) => [name, name])], { name: "session" }),
    ),
    occasion: field(
      "Occasion",
      element("input", { name: "occasion", value: "7d", title: "Such as 1d, 7d or 2w" }),
    ),
    flank: field("Flanks", menu(FLANKS, { name: "flank" })),
    utc_offset: field(
      "Clock's UTC offset",
      element("input", { name: "utc_offset", placeholder: "+02:00" }),
    ),
  };
  const submit = element("button", { className: "main" }, "Export");
  const form = element("form", { onsubmit }, Object.values(fields), submit);
  const inputs = Object.keys(fields).map((name) => form.elements[name]);
  const chosen = inTab.get("export", {});
  for (const input of inputs) {
    input.value = chosen[input.name] ?? input.value;
    if (input.selectedIndex < 0) input.selectedIndex = 0;
  }
  form.oninput = () =>
    inTab.set("export", Object.fromEntries(inputs.map((one) => [one.name, one.value])));

  function showFields() {
    const to = form.elements.to.value;
    const isHistory = ["mark", "secr"].includes(to);
    const shown = {
      session: names.length > 0,
      occasion: isHistory,
      flank: isHistory,
      utc_offset: to === "camtrap-dp",
    };
    for (const name in shown) fields[name].hidden = form.elements[name].disabled = !shown[name];
    fill(
      result,
      to === "secr" &&
        !hasStations &&
        note("For the trap file, give “wildmatch add” a table with --stations."),
    );
  }

  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      const done = await post("exports", Object.fromEntries(new FormData(form)));
      const link = (file) =>
        element(
          "a",
          { href: `exports/${file.number}/${encodeURIComponent(file.name)}`, download: file.name },
          file.name,
        );
      const left = done.unconfirmed
        ? ` Left out, as not confirmed: ${counted(done.unconfirmed, "photo")}.`
        : "";
      const summary = `${counted(done.photos, "photo")} of ${counted(done.individuals, "individual")}.${left}`;
      fill(
        result,
        element("p", {}, summary),
        element("div", { className: "bar" }, done.files.map(link)),
        [...done.notes, `They are also in ${done.folder}`].map((line) => note(line)),
      );
    } catch (error) {
      fill(result, element("p", { className: "warning" }, error.message));
    }
    submit.disabled = false;
  }

  showFields();
  return panel("Export the confirmed names", form, result);
}

async function offerToFind(place) {
  const { count, example } = await get("missing");
  if (!count) return;
  const input = element("input", {
    ariaLabel: "The folder that they are in now",
    placeholder: "The folder that they are in now",
    size: 40,
  });
  async function onsubmit(event) {
    event.preventDefault();
    toast(`Found ${counted((await post("find", { folder: input.value })).found, "file")}.`);
    announce("stale");
  }
  const words = element(
    "p",
    {},
    `${counted(count, "file")} cannot be found, such as ${example}. Review goes on with the pictures that the study keeps. To export the files, connect their disk or say where they went.`,
  );
  fill(
    place,
    element(
      "form",
      { className: "warning", onsubmit },
      words,
      input,
      " ",
      element("button", {}, "Find them"),
    ),
  );
}

export async function overview() {
  const [missing, curve, sessions] = [element("div"), element("div"), element("div")];
  const panels = element("div", { className: "columns" });
  let plotted;

  // All but the export form, which is the user's.
  async function draw() {
    const [about, { job }] = await Promise.all([get("overview"), get("status")]);
    const start = (name) => startJob(name).then(draw);
    fill(panels, panel("Individuals", count(about)), work(about, Boolean(job?.isRunning), start));
    fill(sessions, sessionTable(about.sessions));
    if (plotted !== about.decisions) fill(curve, discovery(about));
    plotted = about.decisions;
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
    element("div", {}, exporting(about), panel("Sessions", sessions)),
  );
  const page = element("div", { className: "page" }, missing, panels, densityPanel(about), rest);
  return { element: page, follow: draw };
}
