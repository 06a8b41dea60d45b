// Every photo and empty frame, to look through, and to correct many at once.
import { ask } from "shared/asking.js";
import { button, counted, element, fill, number } from "shared/dom.js";
import { inVisit } from "./kept.js";
import { enlarge, field, joined, menu, note, thumbnail, warning, when } from "./parts.js";
import { decide, post, STALE, start } from "./study.js";

const KINDS = [
  ["", "All frames"],
  ["photos", "With an animal"],
  ["empty", "Called empty"],
  ["undated", "No date, or doubtful"],
  ["people", "May show a person"],
];
const HINT =
  "Click photos to choose them. Shift-click chooses a run of them, and a double click enlarges one.";
const ANY = "any";

// Each of the `fields` is a label and its input's properties. The dialog stays, with what was
// typed, for as long as `use` refuses their values.
function askFor(title, words, fields, use) {
  return ask(title, (answer) => {
    const inputs = fields.map(([, properties]) => element("input", properties));
    const problem = element("div");
    function onsubmit(event) {
      event.preventDefault();
      use(inputs.map((one) => one.value)).then(answer, (error) => {
        if (error.status === STALE) answer(Promise.reject(error));
        else fill(problem, warning(error.message));
      });
    }
    const labelled = fields.map(([label], place) => field(label, inputs[place]));
    const save = element("button", { className: "main" }, "Save");
    const form = element("form", { className: "settings", onsubmit }, labelled, problem, save);
    return [note(words), form];
  });
}

// `first` is the one to take examples from.
function corrections(photos, first) {
  const these = counted(photos.length, "photo");
  const set = (name, words, properties) => () => {
    const fields = [[`The ${name}`, { value: first?.[name] ?? "", ...properties }]];
    const use = ([value]) => decide("correct", { photos, [name]: value });
    return askFor(`Correct the ${name} of ${these}`, words, fields, use);
  };
  const date = { placeholder: "2026-04-02 22:10", required: true };
  function correctClock() {
    const words =
      "Give one moment both ways, such as that of the photo of the camera's set-up. All the chosen dates move by the difference.";
    const time = { ...date, value: first?.date ?? "" };
    const fields = [
      ["Clock showed", time],
      ["It really was", { ...time, autofocus: true }],
    ];
    const dates = first?.date ? { [first.id]: first.date } : {};
    const use = (typed) => decide("shift_clock", { photos, by: typed.join("="), dates });
    return askFor(`Correct the clock for ${these}`, words, fields, use);
  }
  return [
    button("Clock…", correctClock),
    button("Date…", set("date", "They all get this date and time.", date)),
    button("Station…", set("station", "Its position is given under Stations.")),
    button("Session…", set("session", "A season or a survey, such as 2026.")),
    button("Species…", set("species", "Photos are compared only with those of their own species.")),
  ];
}

export async function photos() {
  const visit = inVisit();
  const wanted = visit.get("wanted", { kind: "", page: 0 });
  const chosen = new Set();
  const known = new Map(); // The photos of each page that was shown.
  const [filters, pages] = ["bar filters", "bar"].map((className) => element("div", { className }));
  const grid = element("div", { className: "tiles" });
  const tools = element("div", { className: "bar chosen-tools", hidden: true });
  let [found, last, asked] = [null, null, 0];

  function select(ids, isChosen) {
    for (const id of ids) chosen[isChosen ? "add" : "delete"](id);
    found.photos.forEach((one, place) => (grid.children[place].ariaPressed = chosen.has(one.id)));
    const photos = [...chosen];
    const seen = [...known.values()].filter((one) => chosen.has(one.id));
    const restore = () => start("photos/restore", { photos }).then(() => select(photos, false));
    const mayShow = seen.some((one) => one.mayShowPeople);
    const people = () => decide("set_people", { photos, shown: !mayShow });
    tools.hidden = !chosen.size;
    fill(
      tools,
      element("strong", {}, `${number(chosen.size)} chosen`),
      seen.some((one) => one.isEmpty) &&
        button("Restore: there is an animal", restore, { className: "main" }),
      corrections(photos, seen.find((one) => one.date) ?? seen[0]),
      seen.some((one) => !one.isEmpty && !one.isUnusable) &&
        button("Unusable", () => decide("set_unusable", { photos }), {
          title: "They are no longer matched, counted or exported",
        }),
      button(mayShow ? "No person here" : "Shows a person", people, {
        title: "A frame that may show a person is kept out of reports and exports",
      }),
      button("Cancel", () => select(photos, false)),
    );
  }

  function tile(photo, place) {
    function onclick(event) {
      const from = event.shiftKey ? found.photos.findIndex((one) => one.id === last) : -1;
      const ends = [from < 0 ? place : from, place];
      const run = found.photos.slice(Math.min(...ends), Math.max(...ends) + 1);
      select(
        run.map((one) => one.id),
        !chosen.has(photo.id),
      );
      last = photo.id;
    }
    const lines = [
      joined(when(photo.date) || "No date", photo.clock && "doubtful"),
      joined(
        photo.station,
        photo.session,
        photo.isEmpty ? "called empty" : photo.isUnusable ? "unusable" : photo.name,
      ),
    ];
    return element(
      "button",
      { className: "tile", onclick, ondblclick: () => enlarge([photo], photo.path) },
      thumbnail(photo),
      lines.map((line) =>
        element("small", { title: photo.clock && `The clock ${photo.clock}` }, line),
      ),
    );
  }

  async function load(change = {}) {
    const own = ++asked;
    visit.set("wanted", Object.assign(wanted, change));
    const answer = await post("photos", wanted);
    if (own !== asked) return;
    found = answer;
    for (const one of found.photos) known.set(one.id, one);
    const turn = (label, page) =>
      button(label, () => load({ page }).then(() => grid.closest("main").scrollTo(0, 0)), {
        disabled: page < 0 || page >= found.pages,
      });
    const chooseAll = async () => select(await post("photos/all", wanted), true);
    fill(grid, found.photos.map(tile));
    fill(all, found.count ? button(`Choose all ${number(found.count)}`, chooseAll) : "None fits.");
    fill(
      pages,
      found.pages > 1 && [
        turn("Previous", found.page - 1),
        `Page ${number(found.page + 1)} of ${number(found.pages)}`,
        turn("Next", found.page + 1),
      ],
    );
    select([], true);
  }

  // What a filter hides is no longer chosen, or it would be corrected unseen.
  function filter(label, name, control, read = (value) => value) {
    control.name = name;
    control.onchange = () => {
      chosen.clear();
      load({ [name]: read(control.value), page: 0 });
    };
    return element("label", {}, label, control);
  }

  const typed = (label, name, type) =>
    filter(label, name, element("input", { type, value: wanted[name] ?? "" }));
  function oneOf(label, name) {
    const values = [...new Set([...found[`${name}s`], wanted[name] ?? []].flat())];
    const choices = [[ANY, "All"], ...values.map((value) => [`=${value}`, value || "None"])];
    const value = typeof wanted[name] === "string" ? `=${wanted[name]}` : ANY;
    return filter(label, name, menu(choices, { value }), (one) =>
      one === ANY ? null : one.slice(1),
    );
  }

  const all = element("span");
  await load();
  fill(
    filters,
    filter("Show", "kind", menu(KINDS, { value: wanted.kind })),
    oneOf("Station", "station"),
    oneOf("Session", "session"),
    typed("From", "since", "date"),
    typed("Until", "until", "date"),
    typed("Folder or file name", "path", "search"),
    all,
  );
  const page = element(
    "div",
    { className: "page listing" },
    filters,
    note(HINT),
    grid,
    pages,
    tools,
  );
  return { element: page, follow: () => chosen.size || load() };
}
