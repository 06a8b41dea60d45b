// The stations of each session: a table to edit or to read from a sheet, and their map.
import { button, counted, element, fill, find, number } from "shared/dom.js";
import { browse } from "./browsing.js";
import { inTab, inVisit } from "./kept.js";
import { menu, note, notesIn, panel, plot, table, warning } from "./parts.js";
import { DATES, Reading } from "./reading.js";
import { announce, get, post, showSaved, STALE } from "./study.js";

const PLACE = {
  station: "Station",
  latitude: "Latitude",
  longitude: "Longitude",
  x: "East, in m",
  y: "North, in m",
  start: "Set up",
  end: "Taken down",
};
const HEADERS = { ...PLACE, Problem1_from: "Failed from", Problem1_to: "Failed until" };
const USES = {
  ...PLACE,
  failure_start: "Failed from",
  failure_end: "Failed until",
  effort: "Days worked",
  session: "Session",
  area: "Study area",
  zone: "Map zone",
  unused: "Not used",
};
const EXAMPLES = { latitude: "-1.2921", longitude: "36.8219", start: "2026-03-01" };
const IN_METRES = { latitude: "x", longitude: "y" };
const sessionName = (session) => session || "any session";

function editor(about) {
  const { session, version } = about;
  const key = `stations ${session}`;
  const kept = inTab.get(key, null);
  const draft = kept?.version === version ? kept : { ...about };
  const photos = new Map(about.photos);
  const [sheet, problem] = [element("div", { className: "scrolling" }), element("div")];
  const save = button("Save the changes", submit, { className: "main" });
  const discard = button("Discard them", () => {
    inTab.set(key, null);
    announce("stale");
  });
  save.disabled = discard.hidden = draft !== kept;

  function changed() {
    inTab.set(key, { version, rows: draft.rows, columns: draft.columns });
    save.disabled = discard.hidden = false;
  }

  function change(action) {
    action();
    changed();
    draw();
  }

  function line(row) {
    const cell = (name) =>
      element("input", {
        name,
        value: row[name] ?? "",
        ariaLabel: HEADERS[name] ?? name,
        title: EXAMPLES[name] ? `Such as ${EXAMPLES[name]}` : "",
        oninput({ target }) {
          row[name] = target.value;
          changed();
        },
      });
    const remove = () => change(() => draft.rows.splice(draft.rows.indexOf(row), 1));
    return [
      ...draft.columns.map(cell),
      number(photos.get(row.station) ?? 0),
      button("✕", remove, { className: "inline", ariaLabel: "Remove", title: "Remove" }),
    ];
  }

  function draw() {
    const headers = [...draft.columns.map((name) => HEADERS[name] ?? name), "Photos", ""];
    fill(sheet, table(headers, draft.rows.map(line), "editable"));
    metres.hidden = draft.columns.includes("x") || draft.rows.some((row) => row.latitude);
  }

  async function submit() {
    try {
      const saved = await post("stations", { session, version, rows: draft.rows });
      inTab.set(key, null);
      showSaved(saved);
    } catch (error) {
      fill(problem, warning(`Not saved. ${error.message}`));
      if (error.status === STALE) discard.textContent = "Show them as they are now";
    }
  }

  function addRow() {
    change(() => draft.rows.push({}));
    sheet.querySelector("tr:last-child input").focus();
  }

  const metres = button("Use metres", () =>
    change(() => (draft.columns = draft.columns.map((name) => IN_METRES[name] ?? name))),
  );
  draw();
  const lacking = about.unplaced.length;
  return panel(
    `For ${sessionName(session)}`,
    about.standIn !== null &&
      note(`It uses the stations of ${sessionName(about.standIn)} until you save its own.`),
    lacking > 0 &&
      warning(`The position of ${counted(lacking, "station")} with photos is not known.`),
    note("Write dates as 2026-03-01. A camera that was set up twice has two rows."),
    sheet,
    problem,
    element("div", { className: "bar" }, save, discard, button("Add a station", addRow), metres),
  );
}

function importer(path, session, onCancel) {
  const wanted = { path, session, columns: {}, without: [] };
  const [parts, result] = [1, 2].map(() => element("div", { className: "reading" }));
  const place = panel(`Read the stations for ${sessionName(session)}`, note(path), parts);
  const reading = new Reading({ address: "stations/preview", wanted, place, draw });
  const input = (placeholder) => element("input", { placeholder });
  const read = () =>
    post("stations/read", wanted).then(showSaved, (error) => fill(result, warning(error.message)));
  const submit = button("Use these stations", read, { className: "main", disabled: true });

  function draw(found) {
    submit.disabled = Boolean(found.problem);
    fill(
      parts,
      reading.sheets(found.sheets),
      reading.uses("Column", found.columns, USES, wanted.columns),
    );
    fill(
      result,
      found.problem
        ? warning(found.problem)
        : element("p", {}, element("strong", {}, `It has ${counted(found.stations, "station")}.`)),
      notesIn(found.notes ?? []),
    );
  }

  const others = [
    ["false", "Stay as they are"],
    ["true", "Are removed"],
  ];
  place.append(
    element(
      "div",
      { className: "settings" },
      reading.setting("Dates", "dates", menu(DATES)),
      reading.setting("Map zone", "zone", input("For positions in metres: 37S")),
      reading.setting(
        "Occasions",
        "occasions",
        input("For numbered columns of effort: 2026-04-01/7d"),
      ),
      reading.setting("Other stations", "replace", menu(others), { quiet: true }),
    ),
    result,
    element("div", { className: "bar" }, submit, button("Cancel", onCancel)),
  );
  reading.refresh();
  return place;
}

export async function stations() {
  const visit = inVisit();
  const about = await get("stations", { session: visit.get("session", null) });
  const shown = JSON.stringify(about);
  const main = element("div", {}, editor(about));

  function onchange({ target }) {
    visit.set("session", target.value);
    announce("stale");
  }

  async function readSheet() {
    const path = await browse("Choose a table of stations", { sheets: "only" });
    if (path)
      fill(
        main,
        importer(path, about.session, () => announce("stale")),
      );
  }

  const sessions = about.sessions.map((one) => [one, one ? `Session ${one}` : "Any session"]);
  const top = element(
    "div",
    { className: "bar" },
    element("h1", {}, "Stations"),
    element("span", {}, menu(sessions, { value: about.session, ariaLabel: "Session", onchange })),
    button("Read a sheet…", readSheet),
  );
  const map = about.hasMap
    ? [
        plot("survey", "A map of the stations", 600, 500, { session: about.session }),
        note("The larger a station, the more photos it has. A grey one has none."),
      ]
    : note("It appears once the stations have positions.");
  const both = element("div", { className: "with-map" }, main, panel("Survey map", map));
  return {
    element: element("div", { className: "page" }, top, both),
    async follow() {
      const now = await get("stations", { session: about.session });
      const isUntouched = main.querySelector(".editable") && main.querySelector(".main").disabled;
      if (isUntouched && !find("dialog") && JSON.stringify(now) !== shown) announce("stale");
    },
  };
}
