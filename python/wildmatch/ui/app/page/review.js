// One question at a time. A key or a click counts only once its pictures are on the screen.
import { Comparison, decoded } from "shared/comparison.js";
import { button, counted, element, fill, number, within } from "shared/dom.js";
import { drawBox } from "./box.js";
import {
  chance,
  chooseName,
  dayOf,
  joined,
  linkTo,
  marksOf,
  pictureOf,
  thumbnail,
  whenAndWhere,
} from "./parts.js";
import { get, save } from "./study.js";

const UNLIKELY = 0.1;
const comparison = new Comparison();
let preparing = 0; // How often it was asked for since it last began.

// While the user looks, the study works the last answer in, and the next pictures are fetched.
async function prepare() {
  if (preparing++) return;
  for (const photo of await get("upcoming").catch(() => [])) {
    await decoded(pictureOf(photo, "large"));
  }
  const isBehind = preparing > 1;
  preparing = 0;
  if (isBehind) prepare();
}

function apart(photo, other, places) {
  const days =
    photo.date && other.date
      ? Math.round(Math.abs(dayOf(photo.date) - dayOf(other.date)) / 864e5)
      : null;
  const [here, there] = [places[photo.place], places[other.place]];
  const metres = here && there && Math.hypot(here[0] - there[0], here[1] - there[1]);
  const isOpposite = photo.flank && other.flank && photo.flank !== other.flank;
  return joined(
    days !== null && (days ? `${counted(days, "day")} apart` : "the same day"),
    photo.place && photo.place === other.place
      ? "the same station"
      : metres && `${(metres / 1000).toFixed(1)} km apart`,
    isOpposite && "opposite flanks",
  );
}

export class Review {
  #top = element("header");
  #under = element("div", { className: "halves" });
  #answers = element("div", { className: "answers" });
  #said = element("p", { className: "said", ariaLive: "polite" });
  #question;
  #own = 0; // The place of the photo on the left,
  #candidate = 0; // of the candidate,
  #theirs = 0; // and of its photo.
  #leftOut = new Set();
  #size = "large";
  #isBusy = false;
  element = element("div", { className: "review" });

  keys = {
    ...comparison.keys,
    s: () => this.#answer("yes"),
    d: () => this.#answer("no"),
    "?": () => this.#answer("unsure"),
    "/": () => this.#answer("unsure"),
    n: () => this.#decide("new", {}),
    t: () => this.#name(),
    x: () => this.#decide("discard", {}),
    u: () => this.#undo(),
    o: () => this.#leaveOut(),
    l: () => this.#setFlank("left"),
    r: () => this.#setFlank("right"),
    c: () => this.#correctBox(),
    f: () => this.#look(() => (this.#size = this.#size === "large" ? "frame" : "large"), false),
    ArrowUp: () => this.#look(() => this.#own--),
    ArrowDown: () => this.#look(() => this.#own++),
    ArrowLeft: () => this.#look(() => this.#theirs--),
    ArrowRight: () => this.#look(() => this.#theirs++),
    ...Object.fromEntries(
      [0, 1, 2, 3, 4].map((place) => [place + 1, () => this.#compareWith(place)]),
    ),
  };

  async open(photo) {
    await this.#ask({ photo });
    // A reload must not come back to this photo.
    if (photo) history.replaceState(null, "", "#review");
    return this;
  }

  get #other() {
    return this.#question.candidates?.[this.#candidate];
  }

  async #alone(work) {
    if (this.#isBusy) return;
    this.element.ariaBusy = this.#isBusy = true;
    try {
      await work();
    } finally {
      this.element.ariaBusy = this.#isBusy = false;
    }
  }

  async #ask(query) {
    await this.#show(await get("question", query));
  }

  async #show(question) {
    this.#question = question;
    this.#leftOut = new Set();
    this.#size = "large";
    if (!this.#question.photos.length) return this.#finish();
    this.#choose(0);
    await this.#draw(false);
    prepare();
  }

  #choose(candidate) {
    this.#candidate = candidate;
    this.#theirs = 0;
    this.#own = this.#question.photos.findIndex((one) => one.id === this.#other?.own);
  }

  #compareWith(place) {
    if (this.#question.candidates?.[place]) return this.#look(() => this.#choose(place), false);
  }

  #look(change, keepView = true) {
    if (!this.#question.photos.length) return;
    return this.#alone(async () => {
      await change();
      return this.#draw(keepView);
    });
  }

  #leaveOut() {
    const { photos } = this.#question;
    const id = photos[this.#own]?.id;
    if (this.#question.name) return;
    return this.#look(
      () =>
        this.#leftOut.delete(id) ||
        (this.#leftOut.size < photos.length - 1 && this.#leftOut.add(id)),
    );
  }

  #answer(same) {
    if (this.#other || same === "unsure")
      return this.#decide("answer", { other: this.#other?.photos[this.#theirs].id ?? null, same });
  }

  async #name() {
    if (this.#isBusy || !this.#question.photos.length || this.#question.name) return;
    const typed = await chooseName("Who is the animal on the left?");
    if (typed) await this.#decide("name", { name: typed.name });
  }

  #decide(action, content) {
    const photos = this.#question.photos
      .map((one) => one.id)
      .filter((id) => !this.#leftOut.has(id));
    // Of two named animals, the only question is whether they are one.
    if (!photos.length || (this.#question.name && action !== "answer")) return;
    return this.#alone(async () => {
      const saved = await save(action, { photos, ...content }, "?answering=true").catch(
        async (error) => {
          await this.#ask({ photo: photos[0] }).catch(() => {});
          throw error;
        },
      );
      this.#said.textContent = `Saved. ${saved.text}.`;
      await this.#show(saved.next);
    });
  }

  #undo() {
    return this.#alone(async () => {
      const undone = await save("undo", {});
      this.#said.textContent = `${undone.text}.`;
      await this.#ask({ photo: undone.photos?.[0], other: undone.other });
    });
  }

  #setFlank(side) {
    const photo = this.#question.photos[this.#own];
    return this.#look(async () => {
      const flank = photo.flank === side ? "" : side;
      const saved = await save("set_flank", { photos: [photo.id], flank });
      this.#said.textContent = `Saved. ${saved.text}.`;
      photo.flank = flank;
    });
  }

  #correctBox() {
    const photo = this.#question.photos[this.#own];
    return (
      photo &&
      this.#alone(async () => {
        const box = await drawBox(photo);
        if (!box) return;
        await save("correct_box", { photo: photo.id, box });
        this.#said.textContent =
          "Saved the box. The candidates change when you match again, in the Overview.";
        await this.#ask({ photo: photo.id, other: this.#other?.photos[this.#theirs].id });
      })
    );
  }

  #button(label, key, properties) {
    return button(label, () => this.keys[key.toLowerCase()](), { key, ...properties });
  }

  async #draw(keepView) {
    const { photos, candidates, places, name, dispute } = this.#question;
    const other = this.#other;
    this.#own = within(this.#own, 0, photos.length - 1);
    this.#theirs = within(this.#theirs, 0, (other?.photos.length ?? 1) - 1);
    const pair = [photos[this.#own], other?.photos[this.#theirs]].filter(Boolean);
    await comparison.show(
      pair.map((one) => pictureOf(one, this.#size)),
      other && marksOf(...pair, this.#size),
      { keepView },
    );

    const isUnlikely = candidates.every((one) => one.probability < UNLIKELY);
    const title = other
      ? other.name
        ? `Is ${name ?? "this"} ${name ? "the same animal as " : ""}${other.name}?`
        : "Are these the same animal?"
      : "Is this a new animal?";
    const advice = this.#question.isMatched
      ? dispute || (name ? "They were named apart" : isUnlikely && "No close match")
      : "Not matched yet: see the Overview";
    const chips = candidates.map((one, place) =>
      this.#button(joined(one.name ?? "Unnamed", chance(one.probability)), `${place + 1}`, {
        ariaPressed: one === other,
      }),
    );
    const facts = element("span", { className: "note" }, advice);
    fill(
      this.#top,
      element("h1", {}, title),
      facts,
      element("div", { className: "candidates", ariaLabel: "Candidates" }, chips),
    );
    fill(
      this.#under,
      this.#ownSide(pair[0]),
      other && this.#theirSide(pair[1], apart(...pair, places)),
    );
    fill(
      this.#answers,
      this.#button("Same", "S", { className: "same", disabled: !other }),
      this.#button("Different", "D", { className: "different", disabled: !other }),
      this.#button("Unsure", "?"),
      this.#button("New animal", "N", {
        title: "The one on the left is not in the catalogue",
        disabled: Boolean(name),
      }),
      this.#button("Another name", "T", { disabled: Boolean(name) }),
      this.#button("Unusable", "X", {
        title: "Nobody could tell who is on the left",
        disabled: Boolean(name),
      }),
      this.#button("Undo", "U"),
      this.#said,
    );
    if (comparison.element.parentElement !== this.element)
      fill(this.element, this.#top, comparison.element, this.#under, this.#answers);
    for (const shown of this.#under.querySelectorAll(".shown"))
      shown.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  #strip(photos, shown, keys, choose) {
    const frames = photos.map((photo, place) => {
      const className = `thumbnail${photo === shown ? " shown" : ""}${this.#leftOut.has(photo.id) ? " out" : ""}`;
      return thumbnail(photo, { className, onclick: () => this.#look(() => choose(place)) });
    });
    return element(
      "div",
      { className: "strip" },
      photos.length > 1 && element("kbd", {}, keys),
      frames,
    );
  }

  #ownSide(photo) {
    const { photos } = this.#question;
    const covered = photos.length - this.#leftOut.size;
    const name =
      this.#question.name ??
      (photos.length > 1
        ? `Deciding ${number(covered)} of ${counted(photos.length, "photo")}`
        : "To identify");
    const tools = [
      photos.length > 1 &&
        !this.#question.name &&
        this.#button(this.#leftOut.has(photo.id) ? "Put back" : "Leave out", "O", {
          title: "This photo shows another animal",
        }),
      this.#button("Left", "L", {
        ariaPressed: photo.flank === "left",
        title: "This photo shows the left flank",
      }),
      this.#button("Right", "R", {
        ariaPressed: photo.flank === "right",
        title: "This photo shows the right flank",
      }),
      this.#button("Frame", "F", {
        ariaPressed: this.#size === "frame",
        title: "Show the whole frames",
      }),
      this.#button("Box", "C", { title: "Correct this photo's box" }),
    ];
    return element(
      "div",
      { className: "side own-side" },
      element(
        "p",
        {},
        element("strong", {}, name),
        element("span", { className: "small-tools" }, tools),
      ),
      element("p", { title: photo.path }, whenAndWhere(photo)),
      this.#strip(photos, photo, "↑ ↓", (place) => (this.#own = place)),
    );
  }

  #theirSide(photo, distance) {
    const other = this.#other;
    const name = other.name ? linkTo(other.individual, other.name) : "Not named yet";
    const about = joined(
      other.guess && `guessed to be ${other.guess}`,
      other.sex,
      counted(other.count, "photo"),
      other.notes,
    );
    return element(
      "div",
      { className: "side their-side" },
      element(
        "p",
        { title: other.notes ?? "" },
        element("strong", {}, name),
        element("span", { className: "note" }, about),
      ),
      element(
        "p",
        { title: photo.path },
        whenAndWhere(photo),
        element("span", { className: "note" }, distance),
      ),
      this.#strip(other.photos, photo, "← →", (place) => (this.#theirs = place)),
    );
  }

  #finish() {
    const { setAside, waiting } = this.#question;
    const again = (photo) =>
      thumbnail(photo, { onclick: () => this.#alone(() => this.#ask({ photo: photo.id })) });
    const rest = `You were unsure of ${counted(waiting, "animal")}, which stay out of the exports. Click one to look again.`;
    const done = element(
      "div",
      { className: "finished" },
      element("h1", {}, "Nothing is left to review"),
      this.#said,
      element(
        "p",
        {},
        "Next, ",
        element("a", { href: "#checks" }, "check the catalogue"),
        ", or ",
        element("a", { href: "#overview" }, "see the count and export it"),
        ".",
      ),
      element("p", {}, this.#button("Undo", "U")),
      waiting > 0 && [
        element("p", {}, rest),
        element("div", { className: "strip" }, setAside.map(again)),
      ],
    );
    fill(this.element, done);
  }
}
