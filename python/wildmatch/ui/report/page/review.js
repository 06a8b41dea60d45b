// Deciding on the rows of report.html, and saving decisions.csv.
import { Decisions } from "keeping.js";
import {
  data,
  drawPage,
  everyRow,
  hooks,
  isInSight,
  moveTo,
  photosOf,
  reveal,
  sight,
  state,
} from "report.js";
import { askName, choose } from "shared/asking.js";
import { counted, element, find, number, once, shortcut } from "shared/dom.js";
import { UNSEEN } from "shared/sight.js";

const WORDS = { accept: "✓", pick: "✓", new: "✓ New:", merge: "✓ Merge into", reject: "✗ Not" };
const askedIn = (row) => (row.candidates ? [row] : row.photos).filter((one) => one.key);
const optionsOf = (row) => row.candidates ?? row.photos.filter((one) => one.example);
const everyAsked = everyRow.flatMap(askedIn);
const rowOf = new Map(everyRow.flatMap((row) => askedIn(row).map((photo) => [photo.key, row])));
const catalogued = new Set(data.known.map((one) => one.name));
const decisions = new Decisions(data.run, everyAsked);
const closer = find("#closer");
let unsaved = false;

const isAlone = (photo) => Boolean(decisions.of(photo)?.[2]);
const togetherIn = (row) => askedIn(row).filter((one) => !isAlone(one));

// The name that a person gave it, or else the one that the run made up for its row.
function nameOf(photo) {
  const [word, name] = decisions.of(photo) ?? [];
  const row = rowOf.get(photo.key);
  return word ? word !== "reject" && name : row.kind === "new" && row.guess;
}

// What Accept would record.
function offered(row) {
  if (closer.open && row.candidates) return row.candidates[state.photo]?.name;
  return togetherIn(row).map(nameOf).find(Boolean) ?? row.guess;
}

const naming = (row, name) => [row.verb ?? (name === row.guess ? "accept" : "pick"), name];

// Each gets the row, and gives a decision; null to clear it; or a hint, and nothing is decided.
const CHOICES = {
  a: (row) =>
    offered(row) ? naming(row, offered(row)) : "Pick a candidate by its number, or say new.",
  r: (row) => ["reject", row.guess ?? ""],
  n: (row, alone) => {
    if (alone) return ["new", `new-${alone.key.slice(0, 10)}-alone`];
    return ["new", row.kind === "new" ? row.guess : `new-${askedIn(row)[0].key.slice(0, 10)}`];
  },
  t: async (row) => {
    const others = [...new Set(everyAsked.map(nameOf))].filter(
      (name) => name && !catalogued.has(name),
    );
    const known = [...data.known, ...others.map((name) => ({ name }))];
    const typed = await askName({
      title: "Who is this?",
      names: { known, nameless: data.nameless },
    });
    return typed ? [row.verb === "merge" ? "merge" : "pick", typed.name] : "";
  },
  c: () => null,
};
for (const place of [0, 1, 2, 3]) {
  CHOICES[place + 1] = (row) => {
    const name = optionsOf(row)[place]?.name;
    return name ? naming(row, name) : "There is no such candidate.";
  };
}

// The photos of other rows that were given this row's name, and should change their name with it.
async function joinedTo(row, name) {
  const before = togetherIn(row).map(nameOf).find(Boolean);
  if (!before || before === name || catalogued.has(before) || row.verb) return [];
  const joined = everyAsked.filter(
    (one) => nameOf(one) === before && !togetherIn(row).includes(one),
  );
  const isFresh = !catalogued.has(name) && !everyAsked.some((one) => nameOf(one) === name);
  if (!joined.length || isFresh || before === row.guess) return joined;
  const text = `This row is joined to ${counted(joined.length, "other photo")} under the name ${before}.`;
  const chosen = await choose(`Are they all ${name}?`, text, ["All of them", "Only this row"]);
  return chosen === null ? null : chosen ? [] : joined;
}

async function decide(key, onePhoto) {
  const row = state.rows[state.row];
  if (!row) return;
  const highlighted = onePhoto && askedIn(row).length > 1 && photosOf(row)[state.photo];
  if (!closer.open && !isInSight(find(highlighted ? ".chosen" : ".current"))) {
    moveTo(state.row, state.photo);
    return tell("Nothing was decided, because this row was out of sight. Please decide again.");
  }
  if (closer.open && !sight.allows()) return tell(UNSEEN);
  if (highlighted && !highlighted.key) return tell("Highlight a new photo first.");
  const photos = highlighted ? [highlighted] : togetherIn(row);
  if (!photos.length) return tell("No photo is left to decide in this row.");
  const made = await CHOICES[key](row, highlighted);
  if (typeof made === "string") return tell(made);
  const joined = highlighted || "rnc".includes(key) ? [] : await joinedTo(row, made[1]);
  if (!joined) return;
  decisions.record([
    ...photos.map((one) => [one, made && [...made, Boolean(highlighted)]]),
    ...joined.map((one) => [one, ["pick", made[1], isAlone(one)]]),
  ]);
  changed(joined.length ? `The name also went to ${counted(joined.length, "joined photo")}.` : "");
  const moves = made && !highlighted;
  moveTo(state.rows.indexOf(row) + Number(Boolean(moves)), moves ? 0 : state.photo);
}

function undo() {
  const key = decisions.undo();
  if (!key) return tell("There is nothing to undo. C clears a row's decision.");
  changed("The last decision is undone.");
  reveal(rowOf.get(key));
}

function changed(hint) {
  unsaved = !decisions.isKept;
  find("#unkept").hidden = decisions.isKept;
  drawPage();
  tell(hint);
}

function tell(hint) {
  const done = everyAsked.filter((one) => decisions.of(one)).length;
  find("#progress").textContent =
    `${number(done)} of ${number(everyAsked.length)} decided. ${hint}`;
}

function save() {
  // As in wildmatch's other tables, an apostrophe keeps a spreadsheet from running a cell.
  const isFormula = /^'*(?![+-]\d+(\.\d+)?$)[=+\-@\s]/;
  const cell = (text) => `"${isFormula.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  const lines = everyAsked
    .filter((one) => decisions.of(one))
    .map((one) => {
      const [word, name] = decisions.of(one);
      return `${[one.path, word, name, one.id].map(cell)},1\n`;
    });
  const file = new Blob(["\ufeffquery,decision,identity,query_id,format\n", ...lines]);
  element("a", { href: URL.createObjectURL(file), download: "decisions.csv" }).click();
  unsaved = false;
}

function offerThoseOfAnotherRun() {
  const found = decisions.elsewhere;
  const photos = everyAsked.filter((one) => found.has(one.key) && !decisions.of(one));
  find("#elsewhere").hidden = !photos.length;
  find("#elsewhere span").textContent =
    `In another run, you decided on ${counted(photos.length, "photo")} of these.`;
  find("#elsewhere button").onclick = once(() => {
    decisions.record(
      photos.filter((one) => !decisions.of(one)).map((one) => [one, found.get(one.key)]),
    );
    find("#elsewhere").hidden = true;
    changed("");
  });
}

function act(key, event) {
  if (key === "s") save();
  else if (key === "u") undo();
  else decide(key, event.shiftKey);
}

hooks.badgeOf = (photo) => {
  const [word, name] = (photo.key && decisions.of(photo)) || [];
  return (
    word && element("span", { className: `decided ${word}` }, `${WORDS[word]} ${name || "used"}`)
  );
};
hooks.filters.undecided = (row) => askedIn(row).some((one) => !decisions.of(one));
hooks.onMove = () => {
  const row = state.rows[state.row];
  find("#offered").textContent = (row && !row.verb && offered(row)) || "";
  // The comparison hides the page, so the buttons go with it.
  const home = closer.open ? closer : find("nav");
  if (find("#review").parentElement !== home) home.append(find("#review"));
};

const buttons = new Map(
  [...document.querySelectorAll("[data-key]")].map((one) => [one.dataset.key, one]),
);
for (const [key, one] of buttons) one.onclick = once((event) => act(key, event));
document.addEventListener("keydown", (event) => {
  const key = shortcut(event);
  if (!buttons.has(key) || event.repeat) return;
  event.preventDefault();
  act(key, event);
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("storage", () => {
  decisions.reload();
  changed("");
});
changed("");
offerThoseOfAnotherRun();
// After a reload, the review goes on where it had got to.
const waiting = everyRow.findIndex(hooks.filters.undecided);
if (waiting > 0 && everyAsked.some((one) => decisions.of(one))) moveTo(waiting, 0);
