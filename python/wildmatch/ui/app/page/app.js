// Which screen is shown, and the bar above it.
import { ask } from "shared/asking.js";
import { element, fill, find, number, shortcut } from "shared/dom.js";
import { catalogue } from "./catalogue.js";
import { checks } from "./checks.js";
import { decisions } from "./history.js";
import { individual } from "./individual.js";
import { overview } from "./overview.js";
import { Review } from "./review.js";
import { events, get, post, toast } from "./study.js";
import { identify, who } from "./who.js";

// Each gives its `element`, and perhaps its `keys` and whether it `followsJobs`.
const SCREENS = {
  review: (photo) => new Review().open(photo),
  catalogue,
  individual,
  checks,
  overview,
  history: decisions,
  who,
};
const JOBS = { match: "Matching", check: "Checking", learn: "Learning the coat" };
const REPEATING = new Set(["+", "=", "-", "ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"]);
let screen = {};
let showings = 0;
let wasRunning = false;
let poll;

async function show(isNew) {
  const [name, argument] = location.hash.slice(1).split("/");
  const showing = ++showings;
  if (isNew) screen = {};
  find("main").inert = true;
  let next;
  try {
    next = await (Object.hasOwn(SCREENS, name) ? SCREENS[name] : overview)(argument);
  } catch (error) {
    next = { element: element("div", { className: "finished" }, element("h1", {}, error.message)) };
  }
  if (showing !== showings) return;
  screen = next;
  fill(find("main"), screen.element);
  find("main").inert = false;
  find("main").dataset.screen = name;
  if (isNew) find("main").scrollTo(0, 0);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent =
      link.hash === `#${name === "individual" ? "catalogue" : name}` ? "page" : null;
  }
  await updateBar();
}

async function updateBar() {
  const { study, who, waiting, doubts, job } = await get("status");
  document.title = `${study} · wildmatch`;
  find("#study").textContent = study;
  find("#signer").textContent = who;
  find("#waiting").textContent = waiting ? number(waiting) : "";
  find("#doubts").textContent = doubts ? number(doubts) : "";
  Object.assign(find("#job"), {
    textContent: job?.isRunning ? `${JOBS[job.name]}…` : "",
    title: job?.note ?? "",
  });
  clearTimeout(poll);
  if (job?.isRunning) poll = setTimeout(updateBar, 1000);
  const hasEnded = wasRunning && !job.isRunning;
  wasRunning = job?.isRunning;
  if (!hasEnded) return;
  toast(job.error || `${JOBS[job.name]} is done. ${job.name === "learn" ? job.note : ""}`, {
    isError: Boolean(job.error),
  });
  if (screen.followsJobs) await show(false);
}

async function sign() {
  const input = element("input", { value: find("#signer").textContent, ariaLabel: "Your name" });
  const name = await ask("Who is reviewing?", (answer) => {
    const onsubmit = (event) => {
      event.preventDefault();
      answer(input.value);
    };
    return [
      element("form", { onsubmit }, input, element("button", { className: "main" }, "OK")),
      element("p", {}, "The history keeps this name with each decision."),
    ];
  });
  if (name) await post("who", { who: name }).then(updateBar);
}

document.addEventListener("keydown", (event) => {
  const key = shortcut(event);
  if (find("main").inert || !screen.keys || !Object.hasOwn(screen.keys, key)) return;
  event.preventDefault();
  if (!event.repeat || REPEATING.has(key)) screen.keys[key]();
});
addEventListener(
  "dragover",
  (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
);
addEventListener("drop", (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) identify(event.dataTransfer.files[0]);
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  toast(event.reason.message, { isError: true });
});
addEventListener("hashchange", () => show(true));
events.addEventListener("stale", () => show(false));
events.addEventListener("decided", () => {
  clearTimeout(poll);
  poll = setTimeout(updateBar, 300); // The next question comes first.
});
find("#signer").onclick = sign;

if (!location.hash)
  history.replaceState(null, "", (await get("status")).waiting ? "#review" : "#catalogue");
show(true);
