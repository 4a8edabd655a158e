// Polls the exporter, and says so plainly when it cannot.

import { Plots, count, number, percent, span } from "./cells.js";
import { expanded, h, patch } from "./dom.js";
import { LABELS, findings } from "./findings.js";
import { plotted, tables } from "./tables.js";

const PERIOD_MS = 2000;
const SILENCE_MS = 10_000;
const TIMEOUT_MS = 20_000;
// Not from location.href: fetch refuses a URL that carries a login.
const SOURCE = new URL("api/status", location.origin + location.pathname);

const plots = new Plots();
let status = null;
let heardAt = Date.now(); // The wall clock, which unlike performance.now() runs on while a laptop sleeps.
let failure = "";
let shownAsLost = false;

const lost = () => Boolean(failure) || Math.abs(Date.now() - heardAt) > SILENCE_MS;

function processes({ processes: all }) {
  const facts = all && [
    `${all.count} ${all.count === 1 ? "process" : "processes"}`,
    `CPU ${percent(all.cpu_cores)} of a core`,
    `${number(all.resident_bytes / 1e6)} MB`,
    count(all.threads, "thread"),
  ];
  return facts && h("p.quiet", {}, facts.join(" · "));
}

function render() {
  shownAsLost = lost();
  document.title = `${shownAsLost ? "No contact" : LABELS[status?.verdict]} · poolwatch`;
  if (!status) return;
  const parts = [findings(status, !shownAsLost), tables(status, plots), processes(status)];
  patch(document.getElementById("status"), h(`main.${shownAsLost ? "stale" : ""}`, { id: "status" }, parts));
}

function tick() {
  if (lost() !== shownAsLost) render();
  const contact = document.getElementById("contact");
  const since = new Date(heardAt).toLocaleTimeString();
  const message = `No contact with poolwatch since ${since} (${failure || "no answer"}). What is happening now is unknown.`;
  patch(contact, h("p", { id: "contact", role: "alert" }, shownAsLost && message));
  const ago = (seconds) => `${Math.round(seconds + (Date.now() - heardAt) / 1000)} s ago`;
  const facts = status && [
    `Updated ${ago(0)}`,
    status.databases.length && `databases read ${ago(status.databases_age_seconds)}`,
    status.window_seconds >= 1 && `figures cover the last ${span(status.window_seconds)}`,
  ];
  document.getElementById("freshness").textContent = facts?.filter(Boolean).join(" · ") ?? "";
}

async function poll() {
  const began = performance.now();
  try {
    const response = await fetch(SOURCE, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const fresh = await response.json();
    plots.record(performance.now() / 1000, plotted(fresh));
    [status, heardAt, failure] = [fresh, Date.now(), ""];
  } catch (error) {
    failure = error.message;
  }
  setTimeout(poll, Math.max(began + PERIOD_MS - performance.now(), PERIOD_MS / 4));
  render();
  tick();
}

document.addEventListener("click", ({ target }) => {
  const { copy, expand } = target.dataset;
  if (copy) navigator.clipboard.writeText(copy).then(() => (target.textContent = "Copied"));
  if (expand) {
    if (!expanded.delete(expand)) expanded.add(expand);
    render();
  }
});
document.addEventListener("visibilitychange", tick);
setInterval(tick, 1000);
poll();
