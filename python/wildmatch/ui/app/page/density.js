// The Overview's density, and the survey report.
import { button, element, fill } from "shared/dom.js";
import { note, notesIn, panel, warning } from "./parts.js";
import { post } from "./study.js";

let occasion = "7d";
// A browser has few connections, so these long requests wait for each other here.
let last = Promise.resolve();

function ask(address, place, waiting, show) {
  const shown = note(waiting);
  fill(place, shown);
  last = last.then(async () => {
    await new Promise((resume) => setTimeout(resume, 200));
    if (!shown.isConnected) return; // The screen was left, or drawn again.
    try {
      const found = await post(address, { occasion });
      fill(place, ...show(found), notesIn(found.notes));
    } catch (error) {
      fill(place, warning(error.message));
    }
  });
}

const estimates = ({ sessions }) =>
  sessions.flatMap(({ name, lines: [result, ...basis] }) => [
    element("p", {}, sessions.length > 1 && `Session ${name}: `, element("strong", {}, result)),
    note(basis.join(" ")),
  ]);

const download = ({ name }) => [
  element("a", { href: `reports/${name}`, download: name }, "Download the report"),
  note("It shows no coordinates."),
];

export function densityPanel({ hasStations }) {
  const [result, report] = ["density", "report"].map((className) =>
    element("div", { className, ariaLive: "polite" }),
  );
  const estimate = () => ask("density", result, "Fitting the captures…", estimates);
  const input = element("input", {
    value: occasion,
    size: 6,
    title: "Such as 1d, 7d or 2w",
    oninput: () => (occasion = input.value),
    onkeydown: (event) => event.key === "Enter" && estimate(),
  });
  if (hasStations) estimate();
  else
    fill(
      result,
      note(
        "A density needs the ",
        element("a", { href: "#stations" }, "stations' positions"),
        ". Without them, you get an abundance.",
      ),
    );
  return panel(
    hasStations ? "Density" : "Abundance",
    element(
      "div",
      { className: "bar" },
      element("label", {}, "Occasion ", input),
      button("Estimate", estimate),
      button("Write the survey report", () => ask("report", report, "Writing…", download)),
    ),
    report,
    result,
  );
}
