// One page shows the live status, an incident, or a status that was saved. The last two come in its body's attributes.

import { dated } from "./cells.js";
import { expanded, h, patch, show } from "./dom.js";
import { copy } from "./findings.js";
import { incidentRecord, pastStatus } from "./incidents.js";
import { goLive, latest, renderLive } from "./live.js";

const incident = JSON.parse(document.body.dataset.incident || "null");
const savedStatus = JSON.parse(document.body.dataset.status || "null");
const isCopy = "saved" in document.body.dataset;

function savedRecord(status) {
  const where = [h("code", {}, status.service), " on ", h("code", {}, status.host)];
  const heading = h("section.record", {}, h("h2", {}, `The status at ${dated(status.at)}`), h("p", {}, where));
  return [heading, pastStatus(status, "saved")];
}

const record = (status) => h("main", { id: "status" }, incident ? incidentRecord(incident) : savedRecord(status));
const render = () => (incident || savedStatus ? show(record(savedStatus)) : renderLive());

/** It asks the exporter for nothing, which may be gone. The copy is already drawn, for a viewer that runs no script. */
function save() {
  if (!incident && !latest) return;
  const page = document.documentElement.cloneNode(true);
  const body = page.querySelector("body");
  body.dataset.saved = "";
  if (!incident) body.dataset.status = JSON.stringify(latest);
  for (const part of page.querySelectorAll("#links, #contact, #freshness")) part.replaceChildren();
  page.querySelector("#status").replaceWith(record(latest));
  for (const link of page.querySelectorAll("a")) link.remove();
  const stamp = incident?.summary.id ?? new Date(latest.at * 1000).toISOString().replace(/[-:]|\.\d+/g, "");
  const name = `poolwatch-${incident ? "incident" : "status"}-${stamp}`;
  page.querySelector("title").textContent = name;
  const href = URL.createObjectURL(new Blob(["<!doctype html>\n", page.outerHTML], { type: "text/html" }));
  h("a", { href, download: `${name}.html` }).click();
}

function links() {
  const paths = incident
    ? { Status: "../", JSON: `../api/incidents/${encodeURIComponent(incident.summary.id)}` }
    : { "Thread dump": "debug/threads", Runbooks: "runbooks", JSON: "api/status", Metrics: "metrics" };
  const anchors = Object.entries(paths).map(([name, href]) => h("a", { href }, name));
  return h("nav", { id: "links" }, anchors, h("button", { "data-save": "" }, "Save"));
}

document.addEventListener("click", async (event) => {
  const { dataset } = event.target.closest("button") ?? { dataset: {} };
  if ("save" in dataset) save();
  if (dataset.copy) await copy(dataset, event.detail > 0);
  if (dataset.expand && !expanded.delete(dataset.expand)) expanded.add(dataset.expand);
  if (dataset.key) render();
});

if (!isCopy) patch(document.getElementById("links"), links());
if (incident && !isCopy) document.title = `Incident of ${dated(incident.summary.start)} · poolwatch`;
if (incident || savedStatus) render();
else goLive();
