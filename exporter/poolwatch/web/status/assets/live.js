// Polls the exporter, and says so plainly when it cannot.

import { Plots, count, number, percent, span } from "./cells.js";
import { h, patch, show } from "./dom.js";
import { LABELS, findings } from "./findings.js";
import { recentIncidents } from "./incidents.js";
import { plotted, tables } from "./tables.js";

const PERIOD_MS = 2000;
const LOCK_PERIOD_MS = 500; // Someone may have just run a remedy, and must not go on to a costlier one.
const SILENCE_MS = 10_000;
const TIMEOUT_MS = 20_000;
const REFUSALS = { 401: "it asks for a login", 403: "it refuses this browser", 429: "it limits the rate of requests" };

const plots = new Plots();
let heardAt = Date.now(); // The wall clock, which unlike performance.now() runs on while a laptop sleeps.
let failure = "";
let shownAsLost = false;

export let latest = null;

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

export function renderLive() {
  shownAsLost = lost();
  document.title = `${shownAsLost ? "No contact" : (LABELS[latest?.verdict] ?? "Waiting")} · poolwatch`;
  if (!latest) return;
  const parts = [findings(latest, { stale: shownAsLost }), recentIncidents(latest), tables(latest, plots), processes(latest)];
  show(h(`main.${shownAsLost ? "stale" : ""}`, { id: "status" }, parts));
}

function tick() {
  if (lost() !== shownAsLost) renderLive();
  const since = new Date(heardAt).toLocaleTimeString();
  const message = [
    `No contact with poolwatch since ${since}: ${failure || "no answer"}. What is happening now is unknown.`,
    latest && " Below is the last that it said, which you can still save.",
  ];
  patch(document.getElementById("contact"), h("p", { id: "contact", role: "alert" }, shownAsLost && message));
  const ago = (seconds) => `${Math.round(seconds + (Date.now() - heardAt) / 1000)} s ago`;
  const facts = latest && [
    `${latest.service} on ${latest.host}`,
    `updated ${ago(0)}`,
    latest.databases.length && `databases read ${ago(latest.databases_age_seconds)}`,
    latest.window_seconds >= 1 && `figures cover the last ${span(latest.window_seconds)}`,
  ];
  document.getElementById("freshness").textContent = facts?.filter(Boolean).join(" · ") ?? "";
}

/** The status, or why there is none. A browser's own messages mean nothing to the reader. */
async function ask() {
  // Not from location.href: fetch refuses a URL that carries a login.
  const source = new URL("api/status", location.origin + location.pathname);
  try {
    const response = await fetch(source, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) return REFUSALS[response.status] ?? `it, or a proxy in front of it, answers with error ${response.status}`;
    const status = await response.json();
    if (Array.isArray(status?.findings)) return status;
  } catch (error) {
    if (error.name === "TimeoutError") return "no answer";
    if (error.name !== "SyntaxError") return "it cannot be reached";
  }
  return "something else answers in its place, such as a proxy's login page";
}

async function poll() {
  const began = performance.now();
  const answer = await ask();
  if (typeof answer === "string") {
    failure = answer;
  } else {
    if (answer.at !== latest?.at) plots.record(performance.now() / 1000, plotted(answer));
    [latest, heardAt, failure] = [answer, Date.now(), ""];
  }
  const isLocked = !failure && latest.findings.some(({ kind, alternatives }) => kind === "lock-pile-up" || alternatives);
  const period = isLocked ? LOCK_PERIOD_MS : PERIOD_MS;
  setTimeout(poll, Math.max(began + period - performance.now(), period / 4));
  renderLive();
  tick();
}

export function goLive() {
  document.addEventListener("visibilitychange", tick);
  setInterval(tick, 1000);
  poll();
}
