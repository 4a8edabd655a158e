// The list of recent incidents, and the record of one.

import { clock, count, dated, number, plot, rate, site, span } from "./cells.js";
import { expanded, folded, h, toggle } from "./dom.js";
import { LABELS, badge, findings, prose } from "./findings.js";
import { table, tables } from "./tables.js";
import { threadGroups } from "./threads.js";

const FIGURES = {
  blocked_seconds: ["blocked for", span],
  connections: ["connections", number],
  in_progress: ["in progress", number],
  in_use: ["in use", number],
  lock_waiters: ["lock waiters", number],
  per_second: ["rate", rate],
  queue_size: ["queue", number],
  waiters: ["waiters", number],
  workers_busy: ["busy workers", number],
};

function course({ state, start, end }) {
  const lasted = end - start < 1 ? "a moment" : span(end - start);
  return {
    open: "not over",
    quiet: `quiet since ${clock(end).textContent}, after ${lasted}`,
    closed: `lasted ${lasted}`,
    interrupted: `poolwatch stopped before it closed; seen for ${lasted}`,
  }[state];
}

const headline = (one) => [prose(one.headline), one.site && [", at ", site(one.site)]];

export function recentIncidents({ incidents }) {
  if (!incidents.length) return null;
  const [shown, more] = folded("incidents", incidents, 5);
  const row = (one) => {
    const link = h("a", { href: `incidents/${encodeURIComponent(one.id)}` }, headline(one));
    return h("li", {}, badge(one.severity), h("span", {}, link, h("span.quiet", {}, " · ", clock(one.start), ` · ${course(one)}`)));
  };
  return h("section.effects", { "aria-label": "Recent incidents" }, h("h3", {}, "Recent incidents"), h("ul", {}, shown.map(row)), more);
}

/** A status that is no longer the present. `name` tells its controls from those of another on the page. */
export function pastStatus(status, name) {
  const all = `all threads ${name}`;
  const threads = status.threads.length && [
    h("div", {}, toggle(all, `${expanded.has(all) ? "Hide" : "Show"} all threads at work`)),
    expanded.has(all) && h("div.panel", {}, threadGroups(status.threads, all, status.threads_age_seconds)),
  ];
  return [
    findings(status, { past: name }),
    tables(status),
    threads,
    status.is_trimmed && h("p.quiet", {}, "Long lists and texts were cut short, to bound the record's size."),
  ];
}

function timeline({ changes, changes_omitted }) {
  const [shown, more] = folded("changes", changes, 8);
  const finding = (one) => h("div", {}, h(`strong.tone.${one.severity}`, {}, `${LABELS[one.severity]} ${one.role}: `), headline(one));
  const calm = { ok: "No problem found.", blind: "No finding, but something could not be seen." };
  const row = ({ at, verdict, findings }) =>
    h("li", {}, h("span.quiet", {}, clock(at)), h("div", {}, findings.length ? findings.map(finding) : (calm[verdict] ?? "No finding of this incident.")));
  const omitted = changes_omitted && h("p.quiet", {}, `${count(changes_omitted, "change")} from the middle were not kept.`);
  return h("section", { "aria-label": "Timeline" }, h("h3", {}, "Timeline"), h("ol.timeline.panel", {}, shown.map(row)), more, omitted);
}

function figures({ summary, series }) {
  const times = series.flatMap(({ points }) => points.map(([at]) => at));
  const [from, to] = [Math.min(...times), Math.max(...times)];
  const format = (row) => FIGURES[row.figure]?.[1] ?? number;
  const values = (row) => row.points.map(([, value]) => value).filter((value) => value != null);
  const columns = [
    ["Name", (row) => [h("code", {}, row.name), h("div.quiet", {}, `${row.link.replace("_", " ")}: ${FIGURES[row.figure]?.[0] ?? row.figure}`)]],
    [`From ${span(Math.max(summary.start - from, 0))} before it began`, (row) => plot(row.points, format(row), { from, to, mark: summary.start })],
    [">Before", (row) => format(row)(row.points[0][0] < summary.start - 1 ? row.points[0][1] : null)],
    [">Peak", (row) => format(row)(values(row).length ? Math.max(...values(row)) : null)],
  ];
  return table("Before and during", columns, series);
}

export function incidentRecord(incident) {
  const { summary, evidence } = incident;
  const [first, ...others] = evidence;
  const other = (status, index) => {
    const name = `evidence ${index + 1}`;
    const label = `${expanded.has(name) ? "Hide" : "Show"} it as of ${clock(status.at).textContent}`;
    return [h("div", {}, toggle(name, label), " ", prose(status.findings[0].headline)), expanded.has(name) && pastStatus(status, name)];
  };
  const [cause, ...rest] = pastStatus(first, "evidence 0");
  return [
    h(
      "section.record",
      { "aria-label": "Incident" },
      h("h2", {}, badge(summary.severity), h("span", {}, headline(summary))),
      h("p", {}, h("code", {}, summary.service), " on ", h("code", {}, summary.host), ` · began ${dated(summary.start)} · ${course(summary)}`),
      h("p.quiet", {}, "This is a record, as of its worst at ", clock(first.at), ". Its session ids may be others' by now: run nothing from it."),
    ),
    cause,
    timeline(incident),
    figures(incident),
    rest,
    others.length && [h("h3", {}, "Other causes that it named"), others.map(other)],
  ];
}
