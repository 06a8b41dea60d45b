// One individual's page, and all that can be corrected there.
import { askName, choose } from "shared/asking.js";
import { button, counted, element, fill, once } from "shared/dom.js";
import { drawBox } from "./box.js";
import { details } from "./details.js";
import { inVisit } from "./kept.js";
import {
  chooseName,
  enlarge,
  historyTable,
  joined,
  panel,
  plot,
  thumbnail,
  when,
} from "./parts.js";
import { decide, get, shownIn } from "./study.js";

const AT_FIRST = 36;
const FLANKS = { left: "Left flank", right: "Right flank", "": "Flank not known" };
const HINT =
  "Click photos to correct them or to set their flank. Shift-click chooses a run of them, and a double click enlarges one.";
const idsOf = (photos) => photos.map((one) => one.id);

async function merge(one, name) {
  const text = `${one.name} becomes an alias of ${name}, and its ${counted(one.photos.length, "photo")} move there.`;
  if ((await choose(`Are ${one.name} and ${name} one animal?`, text, ["Merge them"])) === 0)
    await decide("merge", { name: one.name, into: name, ...shownIn(one) });
}

async function rename(one) {
  const names = get("names").then(({ known, nameless }) => ({
    known: known.filter(({ name }) => name !== one.name),
    nameless,
  }));
  const typed = await askName({ title: `Rename ${one.name}`, names, fresh: "its new name" });
  if (typed)
    await (typed.isKnown
      ? merge(one, typed.name)
      : decide("rename", { name: one.name, to: typed.name, ...shownIn(one) }));
}

async function chooseAndMerge(one) {
  const typed = await chooseName(`Merge ${one.name} into…`, { mustExist: true });
  if (typed) await merge(one, typed.name);
}

function corrections(one, chosen) {
  const photos = idsOf(chosen);
  const change = (action, content) =>
    decide(action, { ...content, ...shownIn(one, { photos: chosen }) });
  const areGuesses = chosen.every((photo) => one.guessed.includes(photo));
  const move = async () => {
    const typed = await chooseName(`Move ${counted(photos.length, "photo")} to…`);
    if (typed) await change("name", { photos, name: typed.name });
  };
  const correctBox = async () => {
    const box = await drawBox(chosen[0]);
    if (box) await change("correct_box", { photo: photos[0], box });
  };
  const flank = (side) => button(FLANKS[side], () => change("set_flank", { photos, flank: side }));
  const beside = areGuesses && chosen.length === 1 ? [...chosen, one.photos[0]] : chosen;
  return [
    element("strong", {}, `${photos.length} chosen`),
    chosen.some((photo) => one.guessed.includes(photo)) &&
      button(`Confirm as ${one.name}`, () => change("name", { photos, name: one.name }), {
        className: "main",
      }),
    beside.length <= 2 &&
      button(beside[1] ? "Compare" : "Enlarge", () => enlarge(beside, one.name)),
    button("Move to…", move),
    button("Split off", () => change("new", { photos }), {
      title: "These are an individual that is not in the catalogue",
    }),
    areGuesses
      ? button(`Not ${one.name}`, () =>
          change("answer", { photos, other: one.photos[0].id, same: "no" }),
        )
      : button("Back to review", () => change("unname", { photos })),
    flank("left"),
    flank("right"),
    photos.length === 1 && button("Correct the box", correctBox),
    button("Unusable", () => change("discard", { photos })),
  ];
}

function galleries(one) {
  const chosen = new Set();
  const tiles = new Map();
  const tools = element("div", { className: "bar chosen-tools", hidden: true });
  const visit = inVisit();
  let last;

  function select(photos, isChosen) {
    for (const photo of photos) chosen[isChosen ? "add" : "delete"](photo);
    for (const [photo, tile] of tiles) tile.ariaPressed = chosen.has(photo);
    tools.hidden = !chosen.size;
    fill(
      tools,
      chosen.size > 0 && corrections(one, [...chosen]),
      button("Cancel", () => select([...chosen], false)),
    );
  }

  function gallery(title, photos, className = "") {
    const tile = (photo, place) => {
      const onclick = (event) => {
        const ends = [
          event.shiftKey && photos.includes(last) ? photos.indexOf(last) : place,
          place,
        ];
        select(photos.slice(Math.min(...ends), Math.max(...ends) + 1), !chosen.has(photo));
        last = photo;
      };
      const caption = joined(when(photo.date.slice(0, 10)), photo.station) || photo.path;
      const properties = {
        className: "tile",
        ariaPressed: chosen.has(photo),
        onclick,
        ondblclick: () => enlarge([photo], one.name),
      };
      tiles.set(
        photo,
        element("button", properties, thumbnail(photo), element("small", {}, caption)),
      );
      return tiles.get(photo);
    };
    const shown = visit.get(title, AT_FIRST);
    const grid = element("div", { className: "tiles" }, photos.slice(0, shown).map(tile));
    const showAll = () => {
      fill(grid, photos.map(tile));
      more.hidden = true;
      visit.set(title, photos.length);
    };
    const more = element(
      "button",
      { onclick: once(showAll), hidden: photos.length <= shown },
      "Show all",
    );
    const chooseAll = () => {
      showAll();
      select(photos, true);
    };
    const heading = element(
      "div",
      { className: "bar" },
      element("h2", {}, `${title} (${photos.length})`),
      button("Choose all", chooseAll),
      more,
    );
    return (
      photos.length > 0 && element("section", { className: `panel ${className}` }, heading, grid)
    );
  }

  const ofFlank = (side) => one.photos.filter((photo) => photo.flank === side);
  const sides = ["left", "right"].map((side) => gallery(FLANKS[side], ofFlank(side)));
  const lacking = (side) =>
    panel(FLANKS[side], element("p", { className: "note" }, "No photo is known to show it."));
  return [
    sides.some(Boolean) &&
      element(
        "div",
        { className: "columns" },
        sides[0] || lacking("left"),
        sides[1] || lacking("right"),
      ),
    gallery(
      sides.some(Boolean) ? FLANKS[""] : "Photos",
      one.photos.filter((photo) => !photo.flank),
    ),
    gallery(`Guessed to be ${one.name}, and not confirmed`, one.guessed, "guessed"),
    tools,
  ];
}

export async function individual(id) {
  const one = await get(`individuals/${id}`);
  const encounters = [
    ...new Map(
      one.photos.map((photo) => [photo.encounter || photo.date.slice(0, 10) || photo.id, photo]),
    ).values(),
  ];
  const visits = new Map();
  for (const { place } of encounters) if (place) visits.set(place, (visits.get(place) ?? 0) + 1);
  const dated = one.photos.filter((photo) => photo.date);
  const sessions = [...new Set(one.photos.map((photo) => photo.session))].filter(Boolean);
  const facts = joined(
    one.species,
    counted(one.photos.length, "photo"),
    counted(encounters.length, "encounter"),
    sessions.join(", "),
  );
  const listed = `${[...visits].map(([name, count]) => `${name} (${count})`).join(", ")}. To plot them, give their positions under Stations.`;
  const where = one.hasPlaces
    ? plot(`where/${one.id}`, "Where it was seen", 380, 320)
    : element("p", { className: "note" }, listed);
  const rows = new Set(dated.map((photo) => photo.station)).size;
  const { parts, leave } = details(one);
  const aside = element(
    "aside",
    {},
    panel("Details", parts),
    dated.length > 0 &&
      panel("When", plot(`when/${one.id}`, "When it was seen", 380, 80 + 20 * rows)),
    visits.size > 0 && panel("Where", where),
  );
  const page = element(
    "div",
    { className: "page individual" },
    element(
      "div",
      { className: "bar" },
      element("h1", {}, one.name),
      element("span", { className: "note" }, facts),
      button("Rename", () => rename(one)),
      button("Merge into…", () => chooseAndMerge(one)),
    ),
    element(
      "div",
      { className: "with-aside" },
      element(
        "div",
        {},
        element("p", { className: "note" }, HINT),
        galleries(one),
        panel("History", historyTable(one.history)),
      ),
      aside,
    ),
  );
  return { element: page, leave };
}
