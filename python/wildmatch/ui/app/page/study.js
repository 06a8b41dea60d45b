// Talking to the study, and telling the user how it went.
import { choose } from "shared/asking.js";
import { button, fill, find } from "shared/dom.js";

export const STALE = 409;
const UNCONFIRMED = 428;
const STOPPED = "wildmatch is not running, so nothing was saved. Run `wildmatch open` again.";
const ANYWAY = {
  undo: "Undo all of it",
  correct: "Set it anyway",
  shift_clock: "Move them all",
  set_unusable: "Mark them anyway",
};
let isDeciding = false;

// "decided" follows each change to the study, "started" each job's start, and "stale" asks for the
// screen to be drawn again.
export const events = new EventTarget();
export const announce = (name) => events.dispatchEvent(new Event(name));

async function request(address, options) {
  const response = await fetch(`api/${address}`, options).catch(() => null);
  if (!response || response.status === 403) throw new Error(STOPPED);
  const content = await response.json().catch(() => ({}));
  if (response.ok) return content;
  const words =
    typeof content.detail === "string" ? content.detail : "That failed. The terminal may say why.";
  throw Object.assign(new Error(words), { status: response.status });
}

export const get = (address, query = {}) => {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return request(`${address}?${new URLSearchParams(given)}`);
};
export const post = (address, content = {}, options) =>
  request(address, {
    ...options,
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(content),
  });
export function upload(file, address = "dropped", more = {}) {
  const query = new URLSearchParams({ ...more, name: file.name });
  return request(`${address}?${query}`, { method: "POST", body: file });
}

// It has a line of its own at the foot of the window, and so covers nothing.
export function toast(text, { isError = false, action } = {}) {
  fill(find("#toast"), text, action, isError && button("Close", () => toast("")));
  find("#toast").className = isError ? "error" : "said";
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  toast(event.reason.message, { isError: true });
});

// Add this to a decision, and it is refused if the `photos` of these are no longer who they were.
export function shownIn(...sides) {
  const states = sides.flatMap((side) => side?.photos ?? []).map((one) => [one.id, one.state]);
  return { states: Object.fromEntries(states) };
}

// It is on disk when this returns. It is null if the study had doubts, and the user gave way.
export async function save(action, content, { answering = false, ...options } = {}) {
  try {
    const saved = await post(`decisions/${action}?answering=${answering}`, content, options);
    announce("decided");
    return saved;
  } catch (error) {
    if (error.status !== UNCONFIRMED) throw error;
    const label = ANYWAY[action] ?? "Merge them anyway";
    if ((await choose("Are you sure?", error.message, [label])) === null) return null;
    return save(action, { ...content, sure: true }, { answering });
  }
}

// Says what was saved, offers to undo it, and draws the screen again.
export function showSaved({ decision, text }, mayUndo = true) {
  const action = mayUndo && decision && button("Undo", () => decide("undo", { decision }));
  toast(text.endsWith(".") ? text : `${text}.`, { action });
  announce("stale");
}

export async function decide(action, content) {
  if (isDeciding) return;
  isDeciding = true;
  try {
    const saved = await save(action, content);
    if (!saved) return;
    showSaved(saved, action !== "undo");
  } catch (error) {
    if (error.status === STALE) announce("stale");
    throw error;
  } finally {
    isDeciding = false;
  }
}

export async function start(address, content) {
  await post(address, content);
  announce("started");
}

export const startJob = (name) => start(`jobs/${name}`);
