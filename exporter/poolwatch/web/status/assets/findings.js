// The top of the page: what is wrong, why, and what to do.

import { count } from "./cells.js";
import { folded, h } from "./dom.js";

export const LABELS = { critical: "Critical", warning: "Warning", blind: "Cannot see", info: "Note", ok: "OK" };
const WATCHED = [
  ["operations", "operation"],
  ["executors", "executor"],
  ["connection_pools", "connection pool"],
  ["event_loops", "event loop"],
  ["databases", "database"],
];

/** Names stand between backticks, where a backslash escapes the next character. */
function prose(text) {
  const parts = text.split(/`((?:[^`\\]|\\.)*)`/s);
  return parts.map((part, index) => (index % 2 ? h("code", {}, part.replace(/\\(.)/gs, "$1")) : part));
}

const badge = (severity) => h(`span.badge.${severity}`, {}, LABELS[severity]);

function step({ text, statement, loses_work }) {
  const command = statement && [
    h("code.statement", {}, statement),
    navigator.clipboard && h("button", { "data-copy": statement }, "Copy"),
    loses_work && h("strong.loses", {}, "may lose work"),
  ];
  return h("li", {}, command && h("div.command", {}, command), prose(text));
}

function steps({ steps, alternatives }) {
  const choice = alternatives && steps.length > 1;
  const heading = h("h3", {}, choice ? "Choose one, the cheapest first" : "What to do");
  return h("div.steps", {}, heading, h(alternatives ? "ul.choices" : "ol", {}, steps.map(step)));
}

function card(finding) {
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
    steps(finding),
  );
}

function effect(finding) {
  const text = [h("strong", {}, prose(finding.headline), ". "), h("span.quiet", {}, prose(finding.story))];
  return h("li", { "data-kind": finding.kind }, badge(finding.severity), h("span", {}, text));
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

export function findings(status, current) {
  const all = status.findings;
  // With a cause to act on, what follows from it takes one line each.
  const brief = (finding) => finding.role === "effect" && all[0].role === "cause";
  const cards = (name, list) => {
    const [shown, more] = folded(name, list, 5);
    return [shown.map(card), more];
  };
  const [effects, moreEffects] = folded("effects", all.filter(brief), 6);
  return h(
    "section.findings",
    {},
    current && status.verdict === "ok" && allClear(status),
    cards("causes", all.filter((finding) => finding.role !== "risk" && !brief(finding))),
    effects.length && h("div.effects", {}, h("h3", {}, "Symptoms"), h("ul", {}, effects.map(effect)), moreEffects),
    cards("risks", all.filter((finding) => finding.role === "risk")),
  );
}
