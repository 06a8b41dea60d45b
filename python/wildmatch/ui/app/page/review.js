// One question at a time. Keys and clicks take effect in the order in which they came, and an answer
// counts only if its pair had been seen by then.
import { choose } from "shared/asking.js";
import { Comparison, decoded } from "shared/comparison.js";
import { button, counted, element, fill, number, within } from "shared/dom.js";
import { Sight, UNSEEN } from "shared/sight.js";
import { drawBox } from "./box.js";
import { inTab, inVisit } from "./kept.js";
import {
  angleOf,
  candidateLabel,
  chooseName,
  dayOf,
  joined,
  linkTo,
  marksOf,
  pictureOf,
  thumbnail,
  whenAndWhere,
} from "./parts.js";
import { adviceOn, titleOf } from "./question_words.js";
import { get, save, shownIn, STALE, toast } from "./study.js";

const UNDOABLE = 40;
const comparison = new Comparison();
let preparing = 0; // How often it was asked for since it last began.

// This tab's decisions in Review, each with what was on the screen. A duplicated tab starts anew.
const isCopied = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
const made = isCopied ? [] : inTab.get("made", []);
inTab.set("made", made);

// While the user looks, the study works the last answer in, and the next pairs are made ready.
async function prepare(mayBeTurned) {
  if (preparing++) return;
  for (const pair of await get("upcoming").catch(() => [])) {
    for (const photo of pair) await decoded(pictureOf(photo, "large"));
    if (mayBeTurned && pair[1] && preparing === 1) await angleOf(...pair);
  }
  const isBehind = preparing > 1;
  preparing = 0;
  if (isBehind) prepare(mayBeTurned);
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

function placesIn({ photos, candidates }, candidate) {
  const own = photos.findIndex((one) => one.id === candidates?.[candidate]?.own);
  return { own: Math.max(own, 0), candidate, theirs: 0 };
}

const viewOf = (question) => ({ question, ...placesIn(question, 0), leftOut: [], size: "large" });

export class Review {
  #top = element("header");
  #bundle = element("div", { className: "bundle", ariaLabel: "One photo of each encounter" });
  #middle = element("div", { className: "middle" });
  #under = element("div", { className: "halves" });
  #answers = element("div", { className: "answers" });
  // The `question`; the places of the `own` photo, the `candidate` and `theirs`, its photo; the
  // photos that are `leftOut`; and the pictures' `size`.
  #view;
  #visit = inVisit();
  #turns = Promise.resolve();
  #waiting = 0;
  #failures = 0;
  #sight = new Sight(() => this.#showReadiness());
  element = element("div", { className: "review" });

  keys = {
    ...comparison.keys,
    s: () => this.#answer("yes"),
    d: () => this.#answer("no"),
    "?": () => this.#answer("unsure"),
    "/": () => this.#answer("unsure"),
    n: () => this.#decide("new", () => ({})),
    t: () => this.#name(),
    x: () => this.#decide("discard", () => ({})),
    u: () => this.#inTurn(() => this.#undo()),
    o: () => this.#look(() => this.#leaveOut()),
    l: () => this.#look(() => this.#setFlank("left")),
    r: () => this.#look(() => this.#setFlank("right")),
    c: () => this.#correctBox(),
    f: () => this.#look((view) => (view.size = view.size === "large" ? "frame" : "large")),
    ArrowUp: () => this.#look((view) => view.own--),
    ArrowDown: () => this.#look((view) => view.own++),
    ArrowLeft: () => this.#look((view) => view.theirs--),
    ArrowRight: () => this.#look((view) => view.theirs++),
    ...Object.fromEntries(
      [0, 1, 2, 3, 4].map((place) => [place + 1, () => this.#compareWith(place)]),
    ),
  };

  async open(photo) {
    await this.#ask(photo ? { photo } : this.#visit.get("pair", {}));
    // A reload must not come back to this photo once it is decided.
    if (photo) history.replaceState(history.state, "", "#review");
    return this;
  }

  // A question stays until it is answered. One that had no candidates yet gets them.
  async follow() {
    if (this.#photo && (this.#question.isMatched || this.#other)) return;
    const view = this.#view;
    const { photos, isMatched } = await get("question", { photo: this.#photo?.id });
    if (photos.length && !isMatched && this.#photo) return;
    await this.#inTurn(() => view === this.#view && this.#ask(this.#pair));
  }

  get #question() {
    return this.#view.question;
  }

  get #photo() {
    return this.#question.photos[this.#view.own];
  }

  get #other() {
    return this.#question.candidates?.[this.#view.candidate];
  }

  // The first photo of each encounter, if several are decided at one look.
  get #leaders() {
    const leaders = this.#question.photos.filter(
      (one, place, all) => one.group !== all[place - 1]?.group,
    );
    return leaders.length > 1 ? leaders : [];
  }

  get #encounter() {
    return this.#question.photos.filter((one) => one.group === this.#photo.group);
  }

  #showReadiness() {
    this.element.ariaBusy = this.#waiting > 0 || !this.#sight.isSeen;
    this.#answers.classList.toggle("early", !this.#sight.isSeen);
  }

  // What waits behind a failure is dropped, since it was meant for a screen that never came.
  #inTurn(work) {
    const failures = this.#failures;
    this.#waiting++;
    this.#showReadiness();
    const turn = this.#turns.then(() => failures === this.#failures && work());
    const fail = (error) => {
      this.#failures++;
      toast(error.message, { isError: true });
    };
    return (this.#turns = turn.catch(fail).finally(() => {
      this.#waiting--;
      this.#showReadiness();
    }));
  }

  // About this pair if it is still open, and otherwise the next question.
  async #ask({ photo, other, leftOut = [] }) {
    const view = viewOf(await get("question", { photo, other }));
    const { photos, candidates } = view.question;
    const placeOf = (id, among) => among.findIndex((one) => one.id === id);
    if (placeOf(photo, photos) >= 0) {
      const place = candidates.findIndex((one) => placeOf(other, one.photos) >= 0);
      Object.assign(view, { own: placeOf(photo, photos), candidate: Math.max(place, 0) });
      view.theirs = place < 0 ? 0 : placeOf(other, candidates[place].photos);
      view.leftOut = leftOut.filter((id) => placeOf(id, photos) >= 0);
    }
    await this.#show(view);
  }

  get #pair() {
    const { theirs, leftOut } = this.#view;
    return { photo: this.#photo?.id, other: this.#other?.photos[theirs].id, leftOut };
  }

  async #show(view) {
    this.#view = view;
    if (this.#question.photos.length) await this.#draw(false);
    else this.#finish();
    this.#visit.set("pair", this.#pair);
    this.#sight.restart();
    prepare(this.#question.mayBeTurned);
  }

  #look(change) {
    return this.#inTurn(async () => {
      if (!this.#photo) return;
      const { candidate, size } = this.#view;
      await change(this.#view);
      await this.#draw(size === this.#view.size);
      this.#visit.set("pair", this.#pair);
      if (candidate !== this.#view.candidate) this.#sight.restart();
    });
  }

  #compareWith(place) {
    return this.#look((view) => {
      if (view.question.candidates[place]) Object.assign(view, placesIn(view.question, place));
    });
  }

  #leaveOut() {
    const view = this.#view;
    const ids = (this.#leaders.length ? this.#encounter : [this.#photo]).map((one) => one.id);
    if (view.leftOut.includes(ids[0])) view.leftOut = view.leftOut.filter((n) => !ids.includes(n));
    else if (!this.#question.name && view.leftOut.length + ids.length < view.question.photos.length)
      view.leftOut.push(...ids);
  }

  #answer(same) {
    const content = () =>
      (this.#other || same === "unsure" || (same === "no" && this.#leaders.length)) && {
        other: this.#pair.other ?? null,
        same,
      };
    return this.#decide("answer", content);
  }

  // A dialog opens in any case, or the letters of the name would be taken for answers.
  async #name() {
    if (!this.#waiting && (!this.#photo || this.#question.name))
      return choose("There is no animal to name here", "Rename animals in the Catalogue.", []);
    const typed = await chooseName("Who is the animal on the left?");
    if (typed) await this.#decide("name", () => ({ name: typed.name }));
  }

  #decide(action, contentOf) {
    const pressed = performance.now();
    return this.#inTurn(async () => {
      // Of two named animals, the only question is whether they are one.
      if (!this.#photo || (this.#question.name && action !== "answer") || !contentOf()) return;
      if (!this.#sight.allows(pressed)) return toast(UNSEEN);
      const photos = (action === "discard" ? this.#encounter : this.#question.photos)
        .map((one) => one.id)
        .filter((id) => !this.#view.leftOut.includes(id));
      const shown = shownIn(this.#question, action === "answer" ? this.#other : null);
      const saved = await this.#save(action, { photos, ...contentOf(), ...shown }, true);
      if (saved) await this.#show(viewOf(saved.next));
    });
  }

  // If it fails, the screen stays as it is, unless another window has decided on it.
  async #save(action, content, answering = false) {
    const saved = await save(action, content, { answering }).catch(async (error) => {
      if (error.status === STALE) await this.#ask(this.#pair);
      throw error;
    });
    if (!saved) return null;
    made.push({ decision: saved.decision, view: structuredClone(this.#view) });
    made.splice(0, made.length - UNDOABLE);
    inTab.set("made", made);
    toast(`Saved. ${saved.text}.`);
    return saved;
  }

  async #undo() {
    if (!made.length)
      return toast("No answer of this window is left to undo. The History can undo any decision.");
    const { decision, view } = made.at(-1);
    const forget = () => {
      made.pop();
      inTab.set("made", made);
    };
    const undone = await save("undo", { decision }).catch((error) => {
      if (error.status === STALE) forget();
      throw error;
    });
    forget();
    toast(`${undone.text}.`);
    await this.#show(view);
  }

  async #setFlank(side) {
    const photo = this.#photo;
    const flank = photo.flank === side ? "" : side;
    await this.#save("set_flank", { photos: [photo.id], flank });
    photo.flank = flank;
  }

  async #correctBox() {
    const shown = this.#turns.then(() => this.#photo);
    const [photo, box] = await Promise.all([shown, drawBox(shown)]);
    if (!box) return;
    await this.#look(async () => {
      photo.version = (await this.#save("correct_box", { photo: photo.id, box })).version;
      toast("Saved the box. The candidates change when you match again, in the Overview.");
    });
  }

  #button(label, key, properties) {
    return button(label, () => this.keys[key.toLowerCase()](), { key, ...properties });
  }

  async #draw(keepView) {
    const { photos, candidates, places, name, kind } = this.#question;
    const [view, other] = [this.#view, this.#other];
    view.own = within(view.own, 0, photos.length - 1);
    view.theirs = within(view.theirs, 0, (other?.photos.length ?? 1) - 1);
    const pair = [this.#photo, other?.photos[view.theirs]].filter(Boolean);
    const isTurned = other && this.#question.mayBeTurned && view.size === "large";
    // An answer counts for every photo of a bundle, so all must be there to see.
    const leaders = this.#leaders;
    await this.#drawBundle(leaders);
    await comparison.show(
      pair.map((one) => pictureOf(one, view.size)),
      other && marksOf(...pair, view.size),
      { keepView, angle: isTurned ? angleOf(...pair) : null },
    );

    const title = titleOf(this.#question, other, leaders.length);
    const advice = adviceOn(this.#question);
    const chips = candidates.map((one, place) =>
      this.#button(candidateLabel(one.name ?? "Unnamed", one.probability), `${place + 1}`, {
        ariaPressed: one === other,
      }),
    );
    const facts = element("span", { className: "note", title: advice }, advice);
    fill(
      this.#top,
      element("h1", { title }, title),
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
      this.#button(leaders.length ? "Not all" : "Different", "D", {
        className: "different",
        disabled: !other && !leaders.length,
      }),
      this.#button("Unsure", "?"),
      this.#button("New animal", "N", {
        className: kind === "new" ? "main" : "",
        title: "The one on the left is not in the catalogue",
        disabled: Boolean(name),
      }),
      this.#button("Another name", "T", { disabled: Boolean(name) }),
      this.#button("Unusable", "X", {
        title: "Nobody could tell who is on the left",
        disabled: Boolean(name),
      }),
      this.#button("Undo", "U", { className: "undo" }),
    );
    if (comparison.element.parentElement !== this.#middle)
      fill(this.#middle, this.#bundle, comparison.element);
    if (this.#middle.parentElement !== this.element)
      fill(this.element, this.#top, this.#middle, this.#under, this.#answers);
    for (const shown of this.#under.querySelectorAll(".shown"))
      shown.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  async #drawBundle(leaders) {
    const shown = leaders.find((one) => one.group === this.#photo.group);
    const select = (place) => (this.#view.own = this.#question.photos.indexOf(leaders[place]));
    const images = this.#marked(leaders, shown, select).map(([photo, properties]) =>
      element("img", { ...properties, alt: "", src: pictureOf(photo, "small") }),
    );
    await Promise.allSettled(images.map((one) => one.decode()));
    this.#bundle.hidden = !leaders.length;
    this.#bundle.style.setProperty("--columns", Math.ceil(Math.sqrt(leaders.length)));
    fill(this.#bundle, images);
  }

  // Each photo with the properties of its thumbnail.
  #marked(photos, shown, select) {
    const question = this.#question; // A click may wait for its turn until after an answer.
    return photos.map((photo, place) => [
      photo,
      {
        className: `thumbnail${photo === shown ? " shown" : ""}${this.#view.leftOut.includes(photo.id) ? " out" : ""}`,
        onclick: () => this.#look(() => question === this.#question && select(place)),
      },
    ]);
  }

  #strip(photos, shown, keys, select) {
    return element(
      "div",
      { className: "strip" },
      photos.length > 1 && element("kbd", {}, keys),
      this.#marked(photos, shown, select).map((one) => thumbnail(...one)),
    );
  }

  #ownSide(photo) {
    const { photos } = this.#question;
    const covered = photos.length - this.#view.leftOut.length;
    const name =
      this.#question.name ??
      (photos.length > 1
        ? `Deciding ${number(covered)} of ${counted(photos.length, "photo")}`
        : "To identify");
    const tools = [
      photos.length > 1 &&
        !this.#question.name &&
        this.#button(this.#view.leftOut.includes(photo.id) ? "Put back" : "Leave out", "O", {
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
        ariaPressed: this.#view.size === "frame",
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
      this.#strip(photos, photo, "↑ ↓", (place) => (this.#view.own = place)),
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
      this.#strip(other.photos, photo, "← →", (place) => (this.#view.theirs = place)),
    );
  }

  #finish() {
    const { setAside, waiting } = this.#question;
    const again = (photo) =>
      thumbnail(photo, { onclick: () => this.#inTurn(() => this.#ask({ photo: photo.id })) });
    const rest = `${counted(waiting, "encounter")} could not be told. They stay out of the exports, and the count allows for them. Click one to look again.`;
    const done = element(
      "div",
      { className: "finished" },
      element("h1", {}, waiting ? "Only the unsure ones are left" : "Nothing is left to review"),
      element(
        "p",
        {},
        "Next, ",
        element("a", { href: "#checks" }, "check the catalogue"),
        ", or ",
        document.querySelector("#part").textContent
          ? element("a", { href: "#team" }, "see what is next under Team")
          : element("a", { href: "#overview" }, "see the count, density and exports"),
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
