// Adding a folder or a sheet: see how it was read, correct that, and go on.
import { button, counted, element, fill } from "shared/dom.js";
import { browse, folderField } from "./browsing.js";
import { inTab } from "./kept.js";
import { joined, menu, note, notesIn, panel, table, warning, when } from "./parts.js";
import { DATES, Reading } from "./reading.js";
import { get, start } from "./study.js";

const OF_BOTH = {
  identity: "Individual",
  station: "Station",
  session: "Session",
  encounter: "Encounter",
  species: "Species",
  viewpoint: "Flank",
  camera: "Camera",
};
const LEVELS = { ...OF_BOTH, unused: "Something else" };
const COLUMNS = {
  path: "Photo's file",
  folder: "Photo's folder",
  ...OF_BOTH,
  sex: "Sex",
  date: "Date, or date and time",
  time: "Time of day",
  year: "Year",
  month: "Month",
  day: "Day",
  hour: "Hour",
  minute: "Minute",
  bbox: "Box",
  unused: "Not used",
};
const TITLES = [
  ["", "Ask if they look like names"],
  ["identity", "Individuals"],
  ["station", "Stations"],
  ["unused", "Something else"],
];
const DETECTORS = [
  ["auto", "If they are from fixed cameras"],
  ["detr", "Yes: hand-held photos of small animals"],
  ["motion", "Yes: fixed cameras"],
  ["none", "No: each photo is of one animal"],
];
const UNITS = [
  ["auto", "An encounter, at stations"],
  ["encounter", "An encounter"],
  ["photo", "One photo, for a social species"],
];
const OWNERS = [
  ["auto", "Ask if it is unclear"],
  ["ours", "This study's"],
  ["theirs", "Another project's, to keep apart"],
];
const INTRODUCTION =
  "Choose a folder of photos or camera cards, a spreadsheet that lists photos, another program's export, or a colleague's copy of the study. Your files are never changed.";
const CUT_OFF =
  "It was cancelled. Add it again to go on where it stopped: nothing is added twice, and what was computed is kept.";

function sessionCell(own, given) {
  const cell = element("span", {}, given || own);
  cell.dataset.session = own;
  return cell;
}

function summary({ files, clips, named, individuals, stations, sample }, session) {
  const row = (one) => [
    one.isFound ? one.path : element("span", { className: "wrong" }, `${one.path} (not found)`),
    one.identity || "To identify",
    one.station,
    sessionCell(one.session, session),
    when(one.date),
  ];
  const counts = joined(
    counted(files, "file") + (clips ? `, with ${counted(clips, "clip")}` : ""),
    counted(stations, "station"),
    named
      ? `${counted(named, "photo")} will be confirmed, as ${counted(individuals, "individual")}`
      : "no names",
  );
  return [
    element("p", { className: "counts" }, element("strong", {}, counts)),
    table(["File", "Individual", "Station", "Session", "Date"], sample.map(row)),
    sample.some((one) => !one.isFound) && warning("Say which folder the photos are in."),
  ];
}

function outcome({ isRunning, isCancelled, error, result, notes }) {
  if (isRunning) return panel("Adding", note("You can go on reviewing meanwhile."));
  if (error || isCancelled) return panel("The adding did not finish", warning(error || CUT_OFF));
  const lines = result.length ? result : ["The study has all of these photos already"];
  const link = (href, label) => element("a", { href }, label);
  return panel(
    "Added",
    lines.map((line) => element("p", { className: "added" }, `${line}.`)),
    notesIn(notes),
    element("p", {}, "Next, ", link("#review", "review the photos"), ", or add more."),
  );
}

function form(wanted, page, onStart) {
  const [parts, result] = [1, 2].map(() => element("div", { className: "reading" }));
  const reading = new Reading({ address: "sources/preview", wanted, place: page, draw });
  const input = (placeholder) => element("input", { placeholder });
  const quiet = { quiet: true };
  const submit = button("Add these photos", add, { className: "main", disabled: true });
  const ofSheets = [
    reading.setting("Photos are in", "root", input("The sheet's folder"), { as: folderField }),
    reading.setting("Dates", "dates", menu(DATES)),
  ];
  const titles = reading.setting("Sheet names", "titles", menu(TITLES));
  const settings = element(
    "div",
    { className: "settings" },
    reading.setting("Session", "session", input("The season or survey, such as 2026"), quiet),
    reading.setting("Station", "station", input("If all are from one, and name none")),
    reading.setting("Species", "species", input("If they name none: Lynx lynx"), quiet),
    ofSheets,
    titles,
    reading.setting("Find animals", "detector", menu(DETECTORS), quiet),
    element(
      "details",
      {},
      element("summary", {}, "More settings"),
      reading.setting("Decide by", "by", menu(UNITS), quiet),
      reading.setting("Pause", "gap", input("That ends an encounter: 30min"), quiet),
      reading.setting("Time zone", "time_zone", input("For times in UTC: Africa/Nairobi")),
      reading.setting("Names", "names", menu(OWNERS), quiet),
      reading.setting("Real names", "keep_names", input("That look like remarks: Blur, F1?")),
      reading.setting("Not names", "unlabelled", input("That stand for nobody: cub, new")),
    ),
  );

  // A large folder is slow to read, and its session can be shown without that.
  settings.onchange = ({ target }) => {
    inTab.set("adding", wanted);
    if (target.name !== "session") return;
    for (const cell of result.querySelectorAll("[data-session]"))
      cell.textContent = wanted.session || cell.dataset.session;
  };

  function draw(found) {
    inTab.set("adding", wanted);
    settings.hidden = Boolean(found.isStudy);
    for (const one of ofSheets) one.hidden = !found.columns;
    titles.hidden = !found.sheets?.length;
    submit.disabled = Boolean(found.problem);
    submit.textContent = found.isStudy ? "Add this study" : "Add these photos";
    fill(
      parts,
      found.isStudy && note("A copy of this study is merged. Another project's names stay apart."),
      reading.sheets(found.sheets),
      reading.uses("Column", found.columns, COLUMNS, wanted.columns),
      reading.uses("Folders", found.levels, LEVELS, wanted.levels, (_, place) => place),
      found.unused?.length > 0 && note(`Not used: ${found.unused.join(", ")}.`),
    );
    fill(
      result,
      found.problem && warning(found.problem),
      found.sample && summary(found, wanted.session),
      notesIn(found.notes ?? []),
    );
  }

  async function add() {
    inTab.set("adding", wanted);
    await start("sources/add", { ...wanted, gap: wanted.gap || undefined });
    await onStart();
  }

  fill(parts, note("Reading…"));
  reading.refresh();
  return element(
    "div",
    { className: "columns" },
    panel("How it is read", parts, settings),
    panel("What will be added", result, submit),
  );
}

export async function adding() {
  const [last, body] = [element("div"), element("div")];
  const path = element("span", { className: "note" });
  const top = element(
    "div",
    { className: "bar" },
    element("h1", {}, "Add photos"),
    path,
    button("Choose a folder or a sheet…", choose),
  );
  const page = element("div", { className: "page" }, top, last, body);

  function show(wanted) {
    inTab.set("adding", wanted);
    path.textContent = wanted?.path ?? "";
    top.lastChild.className = wanted ? "" : "main";
    fill(body, wanted ? form(wanted, page, started) : note(INTRODUCTION));
  }

  async function choose() {
    const path = await browse("Add a folder or a sheet", { sheets: true, studies: true });
    if (!path) return;
    inTab.set("added", null);
    fill(last);
    show({ path, columns: {}, levels: {}, without: [] });
  }

  async function started() {
    inTab.set("added", (await get("status")).job.number);
    await follow();
  }

  // The choices stay until they have worked.
  async function follow() {
    const { job } = await get("status");
    if (job?.name !== "add" || job.number !== inTab.get("added", null)) return;
    fill(last, outcome(job));
    body.hidden = job.isRunning;
    top.lastChild.disabled = job.isRunning;
    if (job.result) show(null);
  }

  await follow();
  show(inTab.get("adding", null));
  return { element: page, follow };
}
