// The top of the page: what is wrong, why, and what to do.

import { clock, count } from "./cells.js";
import { expanded, folded, h, toggle } from "./dom.js";
import { threadGroups } from "./threads.js";

export const LABELS = { critical: "Critical", warning: "Warning", blind: "Cannot see", info: "Note", ok: "OK" };
const WATCHED = [
  ["listeners", "listening socket"],
  ["broker_queues", "broker queue"],
  ["operations", "operation"],
  ["executors", "executor"],
  ["connection_pools", "connection pool"],
  ["event_loops", "event loop"],
  ["databases", "database"],
];

const SETTLE_MS = 1000;

const offered = { statements: null, changedAt: -Infinity };
let lastCopy = {};

/** Names stand between backticks, where a backslash escapes the next character. */
export function prose(text) {
  const parts = text.split(/`((?:[^`\\]|\\.)*)`/s);
  return parts.map((part, index) => (index % 2 ? h("code", {}, part.replace(/\\(.)/gs, "$1")) : part));
}

export const badge = (severity) => h(`span.badge.${severity}`, {}, LABELS[severity]);

/** A click that comes just as the remedies change was aimed at whatever stood there before. */
export async function copy({ key, copy: statement }, isByPointer) {
  if (isByPointer && performance.now() - offered.changedAt < SETTLE_MS) {
    lastCopy = { key, label: "Just changed: read it, then copy" };
    return;
  }
  const label = await navigator.clipboard.writeText(statement).then(() => "Copied", () => "Not copied: select it instead");
  lastCopy = { key, label };
}

function noteRemedies(findings) {
  const statements = findings.flatMap(({ subject, steps }) => steps.filter((one) => one.statement).map((one) => `${subject} ${one.statement}`));
  if (offered.statements && String(offered.statements) !== String(statements)) offered.changedAt = performance.now();
  if (!statements.includes(lastCopy.key)) lastCopy = {};
  offered.statements = statements.length ? statements : null;
}

function step({ text, statement, loses_work }, subject, isCurrent) {
  const key = `${subject} ${statement}`;
  const label = lastCopy.key === key ? lastCopy.label : "Copy";
  const command = statement && [
    h("code.statement", { "data-key": key }, statement),
    isCurrent && navigator.clipboard && h("button", { "data-key": key, "data-copy": statement }, label),
    loses_work && h("strong.loses", {}, "may lose work"),
  ];
  return h("li", {}, command && h("div.command", {}, command), prose(text));
}

function steps({ subject, steps, alternatives }, isCurrent) {
  const choice = alternatives && steps.length > 1;
  const heading = !isCurrent ? "What it advised then" : choice ? "Choose one, the cheapest first" : "What to do";
  const items = steps.map((one) => step(one, subject, isCurrent));
  return h("div.steps", {}, h("h3", {}, heading), h(alternatives ? "ul.choices" : "ol", {}, items));
}

/** When it began, and the ways to its threads and its runbook. In a record, a cause's threads are open from the start. */
function leads(finding, status, { past }) {
  const name = `threads ${past ?? ""} ${finding.kind} ${finding.subject}`;
  const groups = finding.threads.map((id) => status.threads.find((group) => group.id === id)).filter(Boolean);
  const isOpen = expanded.has(name) !== Boolean(past && finding === status.findings[0]);
  const total = groups.reduce((sum, group) => sum + group.count, 0);
  const hasRunbook = finding.runbook && !("saved" in document.body.dataset);
  const href = `${past ? "../" : ""}runbooks#${finding.runbook?.toLowerCase()}`;
  const line = [
    h("span.quiet", {}, "Since ", clock(finding.start)),
    hasRunbook && h("a", { href, "data-key": `${name} ${href}` }, "Runbook"),
    groups.length && toggle(name, `${isOpen ? "Hide" : "Show"} its ${count(total, "thread")}`, isOpen),
  ];
  return h("div.leads", {}, h("p", {}, line), isOpen && groups.length && threadGroups(groups, name, status.threads_age_seconds));
}

function card(finding, status, view) {
  const why = [
    h("p.story", {}, prose(finding.story)),
    h("ul.evidence", {}, finding.evidence.map((line) => h("li", {}, prose(line)))),
    finding.needs && h("p.needs", {}, prose(finding.needs)),
  ];
  return h(
    `article.finding.${finding.severity}`,
    { "data-kind": finding.kind },
    h("h2", {}, badge(finding.severity), h("span", {}, prose(finding.headline))),
    h("div", {}, why),
    steps(finding, !view.past && !view.stale),
    leads(finding, status, view),
  );
}

function effect(finding, status, view) {
  const text = [h("strong", {}, prose(finding.headline), ". "), h("span.quiet", {}, prose(finding.story))];
  return h("li", { "data-kind": finding.kind }, badge(finding.severity), h("div", {}, text, leads(finding, status, view)));
}

function allClear(status) {
  const watched = WATCHED.filter(([part]) => status[part].length).map(([part, noun]) => count(status[part].length, noun));
  const unwatched = [
    !status.databases.length && "No database is watched, so locks are out of sight.",
    !status.executors.length && !status.connection_pools.length && "No application's pools report here.",
  ];
  return h(
    "article.finding.ok",
    {},
    h("h2", {}, badge("ok"), "No problem found"),
    h("p.story", {}, `Watching ${watched.join(", ")}. `, unwatched.filter(Boolean).join(" ")),
  );
}

/** `view` has `stale` when contact is lost, or in a record `past`, which names this status among the record's. */
export function findings(status, view) {
  const all = status.findings;
  if (!view.past) noteRemedies(all);
  // With a cause to act on, what follows from it takes one line each.
  const brief = (finding) => finding.role === "effect" && all[0].role === "cause";
  const cards = (name, list) => {
    const [shown, more] = folded(name, list, 5);
    return [shown.map((finding) => card(finding, status, view)), more];
  };
  const [effects, moreEffects] = folded("effects", all.filter(brief), 6);
  return h(
    "section.findings",
    {},
    !view.stale && status.verdict === "ok" && allClear(status),
    cards("causes", all.filter((finding) => finding.role !== "risk" && !brief(finding))),
    effects.length && h("div.effects", {}, h("h3", {}, "Symptoms"), h("ul", {}, effects.map((finding) => effect(finding, status, view))), moreEffects),
    cards("risks", all.filter((finding) => finding.role === "risk")),
  );
}
