// Working with colleagues: shares of the review, blind observers, and where observers differ.
import { choose } from "shared/asking.js";
import { button, counted, element, fill, number, once } from "shared/dom.js";
import { deliberate } from "shared/sight.js";
import { enlarge, field, historyTable, menu, note, notesIn, panel, size } from "./parts.js";
import { table, thumbnail, warning, when, whenAndWhere } from "./parts.js";
import { announce, decide, get, post, shownIn, start, startJob, toast, upload } from "./study.js";

const percent = (share) => `${(100 * share).toFixed(1)}%`;

function form(onsubmit, label, ...fields) {
  const submit = (event) => {
    event.preventDefault();
    onsubmit(event.target.elements);
  };
  const main = element("button", { className: "main" }, label);
  return element("form", { onsubmit: submit }, ...fields, main);
}

function agreement({ pairs, onlyBlind }) {
  const row = (one) => [
    `${one.observer} and ${one.other}`,
    number(one.encounters),
    element("strong", {}, percent(one.agreement)),
    `${percent(one.low)} to ${percent(one.high)}`,
    `${number(one.individuals)} and ${number(one.other_individuals)}`,
  ];
  const headers = ["Observers", "Encounters", "Agreement", "95% interval", "Individuals seen"];
  const waiting = counted(onlyBlind, "encounter");
  async function accept() {
    const words = `${waiting} will be confirmed as the blind observers said. Nobody can give an independent opinion on them afterwards, except blind.`;
    if ((await choose("Accept the blind answers?", words, ["Accept them"])) === null) return;
    toast(`Confirmed ${counted((await post("team/accept")).encounters, "encounter")}.`);
    announce("decided");
    announce("stale");
  }
  return [
    pairs.length > 0 && table(headers, pairs.map(row)),
    note(
      pairs.length
        ? "An encounter counts if neither observer had seen the other's answer. Settling a disagreement does not change these figures."
        : "No two observers have decided an encounter without sight of each other's answer. Ask a second observer for a blind review.",
    ),
    onlyBlind > 0 &&
      element(
        "p",
        {},
        `Only blind observers have decided ${waiting}. Review ${onlyBlind > 1 ? "them" : "it"} yourself to be compared, or `,
        button("Accept their answers…", accept, { className: "inline" }),
      ),
  ];
}

function difference({ photos, sides }) {
  const title = "Who is this?";
  const settle = (decision) =>
    decide("settle", { decision, photos: photos.map((one) => one.id), ...shownIn({ photos }) });
  const pictures = (shown, against) =>
    element(
      "div",
      { className: "lead" },
      shown.map((photo) =>
        thumbnail(photo, { onclick: once(() => enlarge([...against, photo], title)) }),
      ),
    );
  const side = ({ who, verdict, holds, decision, photos: shown }) =>
    element(
      "div",
      { className: "opinion" },
      shown.length
        ? pictures(shown, [photos[0]])
        : element("div", { className: "lead" }, note("There is no other photo to show.")),
      element(
        "p",
        {},
        `${who} said `,
        element("strong", {}, verdict),
        holds && ", as the catalogue has it",
      ),
      deliberate(`${who} is right`, () => settle(decision)),
    );
  const own = element(
    "div",
    {},
    pictures(photos.slice(0, 5), []),
    element("p", {}, whenAndWhere(photos[0])),
    deliberate("Neither: back to Review", () => settle(null)),
  );
  return element(
    "section",
    { className: "panel finding difference" },
    element("div", { className: "halves" }, own, sides.map(side)),
  );
}

function differences({ open, differences: shown, settled }) {
  const more = open > shown.length ? " More appear as you settle these." : "";
  return [
    open > 0 && element("h2", {}, `${counted(open, "disagreement")} to settle`),
    open > 0 &&
      note(
        `The encounter is on the left. Click a picture beside it to compare the two. The history keeps both opinions and who settled them.${more}`,
      ),
    ...shown.map(difference),
    settled.length > 0 && panel("Settled", historyTable(settled)),
  ];
}

function shares({ shares: given }) {
  const row = ({ decision, time, to, isBlind, photos, decided, file }) => [
    isBlind ? `${to}, blind` : to,
    when(time),
    `${number(decided)} of ${counted(photos, "photo")}`,
    file &&
      element(
        "a",
        { href: `shares/${decision}`, download: file.name },
        `Download (${size(file.bytes)})`,
      ),
    decided < photos &&
      button("Take back", () => decide("undo", { decision }), { className: "inline" }),
  ];
  return given.length > 0 && table(["Given to", "On", "Decided", "", ""], given.map(row));
}

function giving({ sessions }) {
  const input = (properties) => element("input", properties);
  const kinds = [
    ["", "Their answers go into the catalogue"],
    ["blind", "Blind, as a second opinion"],
  ];
  const all = [["", "All"], ...sessions.map((one) => [one, one])];
  const onsubmit = ({ to, encounters, session, kind }) =>
    start("team/share", {
      to: to.value,
      encounters: encounters.value || null,
      session: session?.value || null,
      blind: kind.value === "blind",
    });
  return form(
    onsubmit,
    "Make the share",
    field("Colleague", input({ name: "to", required: true })),
    field("Encounters", input({ name: "encounters", type: "number", min: 1, placeholder: "All" })),
    sessions.length > 1 && field("Session", menu(all, { name: "session" })),
    field("Kind", menu(kinds, { name: "kind" })),
  );
}

function taking() {
  async function onchange({ target }) {
    const [file] = target.files;
    if (!file) return;
    await upload(file, "team/answers").finally(() => (target.value = ""));
    announce("started");
  }
  return field("Their file", element("input", { type: "file", accept: ".zip", onchange }));
}

function reviewingBlind({ blind }) {
  const known = blind.map((value) => element("option", { value }));
  const input = element("input", { name: "who", required: true });
  input.setAttribute("list", "observers");
  return form(
    ({ who }) => start("team/blind", { who: who.value }),
    "Prepare the review",
    field("Observer", input),
    element("datalist", { id: "observers" }, known),
  );
}

function outcome(name, job) {
  if (job?.name !== name) return [];
  const { error, result, notes } = job;
  if (error) return [warning(error)];
  if (!result) return [];
  if (name === "blind")
    return [element("p", {}, element("a", { href: result.address }, `Begin as ${result.who}`))];
  const words = result.decisions
    ? `Took in ${counted(result.decisions, "decision")}.`
    : "That file has no new decisions.";
  return [element("p", {}, words), ...notesIn(notes.filter((one) => one.isWarning))];
}

async function wholeStudy() {
  const [figures, list, given] = [element("div"), element("div"), element("div")];
  const outcomes = { share: element("div"), answers: element("div"), blind: element("div") };
  let taken; // The last job that brought answers.

  async function draw() {
    const { job } = await get("status"); // First, so that the rest is no older than it.
    const found = await get("team");
    fill(figures, agreement(found));
    fill(given, shares(found));
    for (const name in outcomes) fill(outcomes[name], outcome(name, job));
    // Disagreements do not move under the pointer unasked.
    const brought = job?.name === "answers" && job.result ? job.number : taken;
    if (brought !== taken || !list.querySelector(".difference")) fill(list, differences(found));
    taken = brought;
    return found;
  }

  const found = await draw();
  const tools = element(
    "div",
    { className: "columns settings" },
    panel(
      "Give a share",
      note(
        "It is one file, with the pictures that the review needs and none of the original photos. It also holds the study's history and stations.",
      ),
      giving(found),
      outcomes.share,
      given,
    ),
    element(
      "div",
      {},
      panel(
        "Take in answers",
        note("A colleague saves them under Team. They go into the history under that name."),
        taking(),
        outcomes.answers,
      ),
      panel(
        "Review blind on this computer",
        note("A second observer gets the same encounters, and sees nobody else's decisions."),
        reviewingBlind(found),
        outcomes.blind,
      ),
    ),
  );
  const page = element("div", { className: "page" }, tools, panel("Agreement", figures), list);
  return { element: page, follow: draw };
}

async function ownPart({ who, isShare, isBlind }) {
  const progress = element("p");
  async function draw() {
    const { study, decisions, waiting } = await get("team");
    const left = element("a", { href: "#review" }, `${counted(waiting, "photo")} to review`);
    fill(
      progress,
      `${who} has made ${counted(decisions, "decision")} on ${study}, and has `,
      waiting ? left : "nothing left to review",
      ".",
    );
  }
  await draw();
  const own = panel(
    isShare ? "Your share" : "Your blind review",
    progress,
    isBlind &&
      note("You see nobody else's decisions. Yours are compared with theirs in the whole study."),
    button("Match again", () => startJob("match")),
    note("Uses the names and boxes as they are now."),
  );
  const sending = panel(
    "Send your answers back",
    element("p", {}, element("a", { href: "answers", download: "" }, "Save my answers")),
    note("Send that file to the study's keeper. You can go on, and send a later one too."),
  );
  const page = element("div", { className: "page narrow" }, own, isShare && sending);
  return { element: page, follow: draw };
}

export async function team() {
  const status = await get("status");
  return status.isShare || status.isBlind ? ownPart(status) : wholeStudy();
}
