// The Overview's form for exports. Each comes as one file.
import { counted, element, fill } from "shared/dom.js";
import { inTab } from "./kept.js";
import { field, menu, note, notesIn, panel, size, warning } from "./parts.js";
import { start } from "./study.js";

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
const DIVISIONS = [
  ["", "By session"],
  ["year", "By year"],
  ["none", "Not at all"],
];
const NARROWER = "If that concerns an earlier season, choose one “Session”.";
const MODELS = ["mark", "secr", "camtrapr"];

function outcome({ isRunning, error, result, notes }) {
  if (error) return warning(error);
  if (!result) return isRunning && note("Exporting…");
  const { name, bytes, photos, individuals, unconfirmed } = result;
  const left = unconfirmed ? ` Left out, as not confirmed: ${counted(unconfirmed, "photo")}.` : "";
  const link = element("a", { href: `exports/${encodeURIComponent(name)}`, download: name }, name);
  return [
    element("p", {}, "Download ", link, ` (${size(bytes)})`),
    element(
      "p",
      {},
      `${counted(photos, "photo")} of ${counted(individuals, "individual")}.${left}`,
    ),
    ...notesIn(notes),
  ];
}

export function exporting(about) {
  const input = (properties) => element("input", properties);
  // Each with its label, and the formats that it is for.
  const controls = {
    to: ["Format", menu(FORMATS)],
    session: ["Session", menu([])],
    species: ["Species", menu([])],
    occasion: ["Occasion", input({ value: "7d", title: "Such as 1d, 2w, or session" }), MODELS],
    sessions: ["Divide", menu(DIVISIONS), MODELS],
    start: ["From", input({ type: "date" }), [...MODELS, "camtrap-dp", "wildbook"]],
    end: ["Until", input({ type: "date" }), [...MODELS, "camtrap-dp", "wildbook"]],
    flank: ["Flanks", menu(FLANKS), MODELS],
    utc_offset: ["UTC offset", input({ placeholder: "Of the clocks: +02:00" }), ["camtrap-dp"]],
    location: ["Location", input({ placeholder: "One that your Wildbook knows" }), ["wildbook"]],
  };
  const chosen = inTab.get("export", {});
  const fields = Object.entries(controls).map(([name, [label, control]]) =>
    field(label, Object.assign(control, { name })),
  );
  const submit = element("button", { className: "main" }, "Export");
  const [hint, result] = [element("div"), element("div", { className: "exported" })];
  const form = element("form", { onsubmit, oninput }, fields, hint, submit);
  let shown;

  function showFields() {
    const to = form.elements.to.value;
    for (const [, control, formats] of Object.values(controls)) {
      const isNeedless = control.options?.length < 2 || (formats && !formats.includes(to));
      control.parentElement.hidden = control.disabled = Boolean(isNeedless);
    }
    const link = element("a", { href: "#stations" }, "Stations");
    fill(
      hint,
      to === "secr" && !about.hasStations && note("For the trap file, give the ", link, "."),
    );
  }

  function oninput({ target }) {
    inTab.set("export", Object.assign(chosen, { [target.name]: target.value }));
    showFields();
    fill(result); // It was made with other choices.
  }

  async function onsubmit(event) {
    event.preventDefault();
    fill(result, note("Exporting…"));
    await start("exports", Object.fromEntries(new FormData(form)));
  }

  function offer(select, names) {
    if (select.dataset.names === JSON.stringify(names)) return;
    select.dataset.names = JSON.stringify(names);
    fill(
      select,
      ["", ...names].map((value) => element("option", { value }, value || "All")),
    );
  }

  function follow(latest, job) {
    about = latest;
    offer(form.elements.session, about.sessions.map((one) => one.name).filter(Boolean));
    offer(form.elements.species, about.species.length > 1 ? about.species : []);
    for (const [name, [, control]] of Object.entries(controls)) {
      if (name in chosen && control.value !== chosen[name]) control.value = chosen[name];
      if (control.selectedIndex < 0) control.selectedIndex = 0;
    }
    showFields();
    const state = job && `${job.number} ${job.isRunning}`;
    const mayNarrow = job?.error && about.sessions.length > 1 && !form.elements.session.value;
    if (job && state !== shown) fill(result, outcome(job), mayNarrow && note(NARROWER));
    shown = state;
  }

  return { element: panel("Export the confirmed names", form, result), follow };
}
