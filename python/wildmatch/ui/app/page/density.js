// The Overview's density, and the survey report.
import { button, element, fill } from "shared/dom.js";
import { inTab } from "./kept.js";
import { menu, note, notesIn, panel, warning } from "./parts.js";
import { post } from "./study.js";

// A browser has few connections, so these long requests wait for each other here.
let last = Promise.resolve();

function ask(address, wanted, place, waiting, show) {
  const shown = note(waiting);
  fill(place, shown);
  last = last.then(async () => {
    await new Promise((resume) => setTimeout(resume, 200));
    if (!shown.isConnected) return; // The screen was left, or drawn again.
    try {
      const found = await post(address, wanted);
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

export function densityPanel({ hasStations, sessions, species }) {
  const [result, report] = ["density", "report"].map((className) =>
    element("div", { className, ariaLive: "polite" }),
  );
  const chosen = inTab.get("density", {});
  const wanted = { occasion: chosen.occasion ?? "7d" };
  const estimate = () => ask("density", wanted, result, "Fitting the captures…", estimates);
  const write = () => ask("report", wanted, report, "Writing…", download);

  function keep(name, value) {
    wanted[name] = chosen[name] = value;
    inTab.set("density", chosen);
    fill(report); // It was written with other choices.
  }

  function oneOf(label, name, choices) {
    const isOffered = choices.some(([value]) => value === chosen[name]);
    const value = (wanted[name] = isOffered ? chosen[name] : choices[0][0]);
    function onchange({ target }) {
      keep(name, target.value);
      estimate();
    }
    return element("label", {}, `${label} `, menu(choices, { value, onchange }));
  }

  // The latest comes first. An older one may be a catalogue, and no survey.
  const named = sessions.filter((one) => one.name).map(({ name }) => [name, name]);
  const menus = [
    sessions.length > 1 && oneOf("Session", "session", [...named.reverse(), ["", "All"]]),
    species.length > 1 &&
      oneOf(
        "Species",
        "species",
        species.map((one) => [one, one]),
      ),
  ];
  const input = element("input", {
    value: wanted.occasion,
    size: 6,
    title: "Such as 1d, 7d or 2w",
    oninput: () => keep("occasion", input.value),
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
      menus,
      element("label", {}, "Occasion ", input),
      button("Estimate", estimate),
      button("Write the survey report", write),
    ),
    report,
    result,
  );
}
