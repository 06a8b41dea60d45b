// The first page, if no study was named: make one, or choose one.
import { button, element, fill, find } from "shared/dom.js";
import { browse, folderField } from "./browsing.js";
import { field, note, panel } from "./parts.js";
import { get, post, toast, upload } from "./study.js";

async function enter(route, content) {
  toast("Opening…");
  location.href = (await post(`studies/${route}`, content)).address;
}

async function chooseOne() {
  const path = await browse("Open a study", { studies: "only" });
  if (path) await enter("open", { path });
}

function onsubmit(event) {
  event.preventDefault();
  enter("new", Object.fromEntries(new FormData(event.target)));
}

async function openShare(event) {
  event.preventDefault();
  const { file, folder } = event.target.elements;
  toast("Opening…");
  location.href = (await upload(file.files[0], "studies/share", { folder: folder.value })).address;
}

const { recent, folder } = await get("studies");
const line = ({ name, path }) =>
  button([element("strong", {}, name), element("small", {}, path)], () => enter("open", { path }));
const form = element(
  "form",
  { onsubmit },
  field("Name", element("input", { name: "name", placeholder: "lynx-2026", required: true })),
  folderField("Keep it in", element("input", { name: "folder", value: folder, required: true })),
  element("button", { className: "main" }, "Make the study"),
);
const shareForm = element(
  "form",
  { onsubmit: openShare },
  field("File", element("input", { name: "file", type: "file", accept: ".zip", required: true })),
  folderField("Unpack in", element("input", { name: "folder", value: folder, required: true })),
  element("button", { className: "main" }, "Open the share"),
);
fill(
  find("main"),
  element(
    "div",
    { className: "page narrow" },
    element("h1", {}, "wildmatch"),
    panel(
      "Open a study",
      element("p", { className: "recent" }, recent.map(line)),
      button("Choose a study…", chooseOne),
    ),
    panel(
      "Make a new study",
      note("It is a folder that keeps your catalogue and every decision, season after season."),
      form,
    ),
    panel("Review a share", note("A colleague has sent you part of their review."), shareForm),
  ),
);
