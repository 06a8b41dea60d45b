// The decisions on one run, which the browser keeps. A photo is known by its `key`, and a decision
// is its word, its name, and whether it was made for that photo alone.
const PREFIX = "wildmatch decisions 2 ";
const FORMAT_1 = "wildmatch decision 1 "; // One entry per photo, whatever the run.

function read(name) {
  try {
    return JSON.parse(localStorage.getItem(name));
  } catch {
    return null;
  }
}

function ofOtherRuns(own) {
  try {
    const names = Object.keys(localStorage).filter(
      (name) => name.startsWith(PREFIX) && name !== own,
    );
    return names
      .map(read)
      .filter(Boolean)
      .sort((one, other) => other.time - one.time);
  } catch {
    return [];
  }
}

export class Decisions {
  #name;
  #keys;
  #kept; // `held` by key, where null hides what decisions.csv said; and the `steps` to undo.
  isKept = true;

  constructor(run, photos) {
    this.#name = PREFIX + run;
    this.#keys = photos.map((photo) => photo.key);
    const replaced = ofOtherRuns(this.#name).find((one) => one.address === location.pathname);
    const earlier = this.#keys.map((key) => [
      key,
      replaced ? replaced.held[key] : read(FORMAT_1 + key),
    ]);
    this.#kept = {
      held: Object.fromEntries(
        earlier.filter(([, made]) => made !== undefined && (made || replaced)),
      ),
      steps: [],
    };
    this.reload();
  }

  reload() {
    if (this.isKept) this.#kept = read(this.#name) ?? this.#kept;
  }

  of(photo) {
    const made = photo.key in this.#kept.held ? this.#kept.held[photo.key] : photo.decided;
    return made?.length ? made : null;
  }

  // What another run's page decided of photos that are undecided here, by key.
  get elsewhere() {
    const open = this.#keys.filter((key) => !(key in this.#kept.held));
    const each = ofOtherRuns(this.#name).map(({ held }) =>
      open.filter((key) => held[key]).map((key) => [key, held[key]]),
    );
    return new Map(each.find((found) => found.length));
  }

  // `changes` are pairs of a photo and its decision. They are undone together.
  record(changes) {
    this.reload();
    this.#kept.steps.push(changes.map(([photo]) => [photo.key, this.of(photo)]));
    this.#store(changes.map(([photo, made]) => [photo.key, made]));
  }

  // Gives the key of a photo that the step had changed, if there was one.
  undo() {
    this.reload();
    const step = this.#kept.steps.pop();
    if (step) this.#store(step);
    return step?.[0][0];
  }

  #store(entries) {
    Object.assign(this.#kept.held, Object.fromEntries(entries));
    Object.assign(this.#kept, { address: location.pathname, time: Date.now() });
    try {
      localStorage.setItem(this.#name, JSON.stringify(this.#kept));
    } catch {
      this.isKept = false;
    }
  }
}
