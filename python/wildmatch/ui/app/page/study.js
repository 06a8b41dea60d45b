// Talking to the study, and telling the user how it went.
import { button, fill, find } from "shared/dom.js";

const SECONDS_OF_A_TOAST = 7;
const STOPPED = "wildmatch is not running, so nothing was saved. Run `wildmatch open` again.";
let toastTimer;

// "decided" follows each change to the study, and "stale" asks for the screen to be drawn again.
export const events = new EventTarget();
export const announce = (name) => events.dispatchEvent(new Event(name));

async function request(address, options) {
  const response = await fetch(`api/${address}`, options).catch(() => null);
  if (!response || response.status === 403) throw new Error(STOPPED);
  const content = await response.json().catch(() => ({}));
  if (response.ok) return content;
  throw new Error(
    typeof content.detail === "string" ? content.detail : "That failed. The terminal may say why.",
  );
}

export const get = (address, query = {}) => {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return request(`${address}?${new URLSearchParams(given)}`);
};
export const post = (address, content = {}) =>
  request(address, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(content),
  });
export const upload = (file) =>
  request(`dropped?${new URLSearchParams({ name: file.name })}`, { method: "POST", body: file });

export function toast(text, { isError = false, action } = {}) {
  const box = find("#toast");
  const close = () => (box.hidden = true);
  fill(box, text, action, isError && button("Close", close));
  Object.assign(box, { hidden: false, className: isError ? "error" : "" });
  clearTimeout(toastTimer);
  if (!isError) toastTimer = setTimeout(close, 1000 * SECONDS_OF_A_TOAST);
}

// It is on disk when this returns.
export async function save(action, content, query = "") {
  const saved = await post(`decisions/${action}${query}`, content);
  find("#toast").hidden = true;
  announce("decided");
  return saved;
}

// Saves, offers to undo, and draws the screen again.
export async function decide(action, content) {
  const saved = await save(action, content);
  const undo =
    action !== "undo" && button("Undo", () => decide("undo", { decision: saved.decision }));
  toast(`${saved.text}.`, { action: undo });
  announce("stale");
  return saved;
}

export async function startJob(name) {
  await post(`jobs/${name}`);
  announce("decided");
  announce("stale");
}
