// Which screen is shown, and the bar above it.
import { ask } from "shared/asking.js";
import { element, fill, find, number, shortcut } from "shared/dom.js";
import { adding } from "./adding.js";
import { catalogue } from "./catalogue.js";
import { checks } from "./checks.js";
import { decisions } from "./history.js";
import { individual } from "./individual.js";
import { isAnyRunning, showJobs } from "./jobs.js";
import { inVisit } from "./kept.js";
import { overview } from "./overview.js";
import { photos } from "./photos.js";
import { Review } from "./review.js";
import { stations } from "./stations.js";
import { events, get, post, toast } from "./study.js";
import { team } from "./team.js";
import { identify, who } from "./who.js";

// Each gives its `element`, and perhaps its `keys`, what to do when the user is about to `leave`,
// and how to `follow` a job that has ended or a decision that was made elsewhere.
const SCREENS = {
  review: (photo) => new Review().open(photo),
  add: adding,
  catalogue,
  photos,
  stations,
  individual,
  checks,
  overview,
  team,
  history: decisions,
  who,
};
// A share has only some of the photos, and a blind observer only some of the decisions.
const OF_THE_WHOLE = ["add", "photos", "stations", "overview"];
const REPEATING = new Set(["+", "=", "-", "ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"]);
const MILLISECONDS_BETWEEN_LOOKS = { busy: 1000, idle: 3000 };
let isPart = false;
let screen = {};
let versionSeen;
let showings = 0;
let poll;

async function show(isNew) {
  const [asked, argument] = location.hash.slice(1).split("/");
  const known = Object.hasOwn(SCREENS, asked) ? asked : "overview";
  const name = isPart && OF_THE_WHOLE.includes(known) ? "team" : known;
  const showing = ++showings;
  const visit = inVisit();
  if (isNew) {
    screen.leave?.();
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    toast("");
    screen = {};
  }
  find("main").onscroll = null;
  find("main").inert = true;
  let next;
  try {
    next = await SCREENS[name](argument);
  } catch (error) {
    next = { element: element("div", { className: "finished" }, element("h1", {}, error.message)) };
  }
  if (showing !== showings) return;
  screen = next;
  fill(find("main"), screen.element);
  find("main").inert = false;
  find("main").dataset.screen = name;
  find("main").scrollTo(0, visit.get("scroll", 0));
  find("main").onscroll = () => visit.set("scroll", find("main").scrollTop);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent =
      link.hash === `#${name === "individual" ? "catalogue" : name}` ? "page" : null;
  }
  await updateBar();
}

function updateBarIn(milliseconds) {
  clearTimeout(poll);
  // If it fails, the next decision will say why.
  poll = setTimeout(() => document.hidden || updateBar().catch(() => {}), milliseconds);
}

async function updateBar() {
  updateBarIn(MILLISECONDS_BETWEEN_LOOKS.idle);
  const status = await get("status");
  const { study, who, waiting, doubts, version } = status;
  document.title = `${study} · wildmatch`;
  find("#study").textContent = study;
  find("#signer").textContent = who;
  find("#waiting").textContent = waiting ? number(waiting) : "";
  find("#doubts").textContent = doubts ? number(doubts) : "";
  const hasEnded = showJobs(status);
  if (isAnyRunning(status)) updateBarIn(MILLISECONDS_BETWEEN_LOOKS.busy);
  const hasChanged = version !== (versionSeen ?? version);
  versionSeen = version;
  if (hasEnded || hasChanged) await screen.follow?.();
  return status;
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
addEventListener("hashchange", () => show(true));
events.addEventListener("stale", () => show(false));
addEventListener("pagehide", () => screen.leave?.());
document.addEventListener("visibilitychange", () => updateBarIn(0));
events.addEventListener("decided", () => updateBarIn(300)); // The next question comes first.
events.addEventListener("started", () => updateBarIn(0));
find("#study").href = `/${location.pathname.split("/")[1]}/studies/`;
find("#signer").onclick = sign;

// The bar comes first, since its height decides how far a screen can scroll.
const { waiting, isEmpty, isShare, isBlind } = await updateBar();
isPart = isShare || isBlind;
for (const name of OF_THE_WHOLE) find(`nav [href="#${name}"]`).hidden = isPart;
find("#part").textContent = isBlind ? "blind" : isShare ? "share" : "";
find("#signer").disabled = isBlind;
if (!location.hash)
  history.replaceState(null, "", isEmpty ? "#add" : waiting ? "#review" : "#catalogue");
show(true);
