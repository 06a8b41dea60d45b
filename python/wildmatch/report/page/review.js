// Decisions on the photos that have a `key`. The browser keeps each under that key, which stands for
// the photo's content, so they outlast the tab and the run.
const STORED = "wildmatch decision 1 ";
const WORDS = { accept: "✓", pick: "✓", new: "✓ New:", reject: "✗ Not" };
const thisVisit = new Map(); // For a browser that stores nothing.
let unsaved = false;

const askedIn = (row) => (row.candidates ? [row] : row.photos).filter((one) => one.key);
const optionsOf = (row) => row.candidates ?? row.photos.filter((one) => one.example);
const everyAsked = everyRow.flatMap(askedIn);

function decisionOf(photo) {
  let stored = thisVisit.get(photo.key);
  try {
    stored ??= JSON.parse(localStorage.getItem(STORED + photo.key));
  } catch {}
  const [decision, identity] = stored ?? photo.decided ?? [];
  return decision ? { decision, identity } : null;
}

function remember(photo, decided) {
  try {
    localStorage.setItem(STORED + photo.key, JSON.stringify(decided));
  } catch {
    thisVisit.set(photo.key, decided);
    unsaved = true;
    find("#unkept").hidden = false;
  }
}

// `choose` gets the row and the photos, and gives a decision with its name; or a hint.
function decide(choose, onePhoto) {
  const row = state.rows[state.row];
  if (!row) return;
  const photos = askedIn(row).filter((one) => !onePhoto || one === row || one === photosOf(row)[state.photo]);
  const decided = photos.length ? choose(row, photos) : "Highlight a new photo first.";
  if (typeof decided === "string") return tell(decided);
  // A decision on the row leaves those that were made on single photos.
  const open = photos.filter((one) => !decisionOf(one));
  for (const one of decided.length && open.length ? open : photos) remember(one, decided);
  drawPage();
  tell("");
  if (decided.length && photos.length === askedIn(row).length) moveTo(state.row + 1, 0);
}

function tell(hint) {
  const done = everyAsked.filter(decisionOf).length.toLocaleString("en");
  find("#progress").textContent = `${done} of ${everyAsked.length.toLocaleString("en")} decided. ${hint}`;
}

const pick = (place) => (row) => {
  const name = optionsOf(row)[place]?.name;
  return name ? [name === row.guess ? "accept" : "pick", name] : "There is no such candidate.";
};
const CHOICES = {
  a: (row) => (row.guess ? ["accept", row.guess] : "Pick a candidate by its number, or say new."),
  r: (row) => ["reject", row.guess ?? ""],
  n: (row, photos) => {
    const isWhole = row.kind === "new" && photos.length === askedIn(row).length;
    return ["new", isWhole ? row.guess : `new-${photos[0].key.slice(0, 10)}`];
  },
  t: () => {
    const name = prompt("The animal's name, as the catalogue or another row spells it:")?.trim();
    return name ? ["pick", name] : "";
  },
  u: () => [],
  ...Object.fromEntries([1, 2, 3, 4].map((number) => [number, pick(number - 1)])),
};

function save() {
  // As in wildmatch's other tables, an apostrophe keeps a spreadsheet from running a cell.
  const isFormula = /^'*(?![+-]\d+(\.\d+)?$)[=+\-@\t\r]/;
  const cell = (text) => `"${isFormula.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  const lines = everyAsked.filter(decisionOf).map((one) => {
    const { decision, identity } = decisionOf(one);
    return `${[one.path, decision, identity, one.id].map(cell)},1\n`;
  });
  const file = new Blob(["\ufeffquery,decision,identity,query_id,format\n", ...lines]);
  element("a", { href: URL.createObjectURL(file), download: "decisions.csv" }).click();
  unsaved = false;
}

badgeOf = (photo) => {
  const made = photo.key && decisionOf(photo);
  const text = made && `${WORDS[made.decision]} ${made.identity || "used"}`;
  return made && element("span", { className: `decided ${made.decision}` }, text);
};
FILTERS.undecided = (row) => askedIn(row).some((one) => !decisionOf(one));

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.id === "search") return;
  const key = event.code.startsWith("Digit") ? event.code.slice(5) : event.key.toLowerCase();
  if (key === "s") save();
  else if (Object.hasOwn(CHOICES, key)) decide(CHOICES[key], event.shiftKey);
});
for (const button of document.querySelectorAll("[data-key]")) {
  button.onclick = (event) => decide(CHOICES[button.dataset.key], event.shiftKey);
}
find("#save").onclick = save;
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("storage", () => {
  drawPage();
  tell("");
});
drawPage();
tell("");
