// A line for each long job, on every screen.
import { button, counted, element, find, number } from "shared/dom.js";
import { start, toast } from "./study.js";

const NAMES = {
  add: "Adding",
  restore: "Restoring",
  match: "Matching",
  check: "Checking",
  learn: "Learning the coat",
  export: "Exporting",
  share: "Making the share",
  answers: "Taking in the answers",
  blind: "Preparing the blind review",
};
const RESULTS_IN = {
  add: ["#add", "See what was added"],
  export: ["#overview", "Download it"],
  share: ["#team", "Download it"],
  answers: ["#team", "See what came"],
  blind: ["#team", "Go to it"],
};
const KINDS = ["job", "export", "learning"];
const lanes = {};

export const isAnyRunning = (status) => KINDS.some((kind) => status[kind]?.isRunning);

function timeLeft(seconds) {
  if (seconds === null) return "";
  if (seconds < 55) return `, ${counted(5 * Math.ceil(seconds / 5), "second")} left in this step`;
  if (seconds < 5400) return `, ${counted(Math.round(seconds / 60), "minute")} left in this step`;
  return `, ${(seconds / 3600).toFixed(1)} hours left in this step`;
}

// `ended` is the number of the last job that is known to be over.
function newLane(kind, job) {
  const lane = { ended: job ? job.number - job.isRunning : 0 };
  lane.parts = [
    element("strong"),
    element("progress"),
    element("span"),
    button("Cancel", () => start(`cancel/${kind}/${lane.number}`)),
  ];
  find("#jobs").append((lane.line = element("div", { className: "job" }, lane.parts)));
  return lane;
}

function draw({ parts: [title, bar, words, cancel] }, { name, step, isCancelled }) {
  title.textContent = NAMES[name];
  if (step) Object.assign(bar, { max: step.total, value: step.done });
  else bar.removeAttribute("value");
  words.textContent = isCancelled
    ? "Stopping…"
    : step
      ? `${step.description}: ${number(step.done)} of ${number(step.total)}${timeLeft(step.seconds_left)}`
      : "Working…";
  cancel.disabled = isCancelled;
}

function tellEnd({ name, error, isCancelled, notes }) {
  if (error) return toast(error, { isError: true });
  if (isCancelled) return toast(`${NAMES[name]} was cancelled.`);
  const [href, label] = RESULTS_IN[name] ?? [];
  const action = href && href !== location.hash && element("a", { href }, label);
  const outcome = name === "learn" ? notes.at(-1)?.text : "";
  if (name !== "check") toast(`${NAMES[name]} is done. ${outcome}`, { action });
}

// Says whether one has just ended.
export function showJobs(status) {
  let hasEnded = false;
  for (const kind of KINDS) {
    const job = status[kind];
    const lane = (lanes[kind] ??= newLane(kind, job));
    lane.line.hidden = !job?.isRunning;
    lane.number = job?.number;
    if (job?.isRunning) draw(lane, job);
    else if (job?.number > lane.ended) {
      [lane.ended, hasEnded] = [job.number, true];
      tellEnd(job);
    }
  }
  return hasEnded;
}
