// The figures under the findings. A column is [heading, cell]; a heading that starts with ">" aligns right.

import { bar, bound, count, number, percent, rate, site, span, words } from "./cells.js";
import { folded, h } from "./dom.js";

const ROWS = 15;

const text = (value) => h("code", {}, value);
const lockWaiters = (db) => {
  const counts = Object.values(db.lock_waiters);
  return counts.length ? counts.reduce((sum, waiters) => sum + waiters) : null;
};

const ceiling = (bucket) => bucket && (bucket.at_most ?? bucket.above);
const takenBy = ["Taken by", (row) => (row.executor ? text(row.executor) : "–")];

function forecast({ flow }) {
  if (flow?.refused) return `refusing ${rate(flow.refused)}`;
  if (flow?.seconds_to_full != null) return `full in ${span(flow.seconds_to_full)}`;
  return flow?.seconds_to_drain >= 1 ? `empty in ${span(flow.seconds_to_drain)}` : "";
}

// Each link of the chain, in the order that a request meets them. A plot is [what, value, format].
const LINKS = {
  listener: {
    title: "Listening sockets",
    part: "listeners",
    plot: ["queue", (row) => row.queue_size, number],
    columns: [
      ["Waiting to be accepted", (row) => bar(row.queue_size, row.queue_capacity)],
      [">Oldest", (row) => span(row.oldest_queued_seconds)],
      takenBy,
    ],
  },
  broker: {
    title: "Broker queues",
    part: "broker_queues",
    plot: ["queue", (row) => row.queue_size, number],
    columns: [
      [">Waiting", (row) => (row.failure ? h("strong.loses", { title: row.failure }, "cannot be read") : number(row.queue_size))],
      [">Oldest", (row) => [row.age_is_lower_bound && row.oldest_queued_seconds && "≥ ", span(row.oldest_queued_seconds)]],
      takenBy,
    ],
  },
  operation: {
    title: "Operations",
    part: "operations",
    plot: ["p99 or oldest", (row) => Math.max(ceiling(row.p99_bucket), row.oldest_seconds), span],
    columns: [
      [">Rate", (row) => rate(row.per_second)],
      [">p50", (row) => bound(row.p50_bucket)],
      [">p99", (row) => bound(row.p99_bucket)],
      [">Failing", (row) => percent(row.error_ratio)],
      [">In progress", (row) => number(row.in_progress)],
      [">Oldest", (row) => span(row.oldest_seconds)],
    ],
  },
  executor: {
    title: "Executors",
    part: "executors",
    plot: ["queue", (row) => row.queue_size, number],
    columns: [
      ["Busy workers", (row) => bar(row.workers_busy, row.workers_max, row.utilization_ratio)],
      [">Queue", (row) => bar(row.queue_size, row.queue_capacity, row.queue_fullness_ratio)],
      ["", forecast],
      [">Oldest queued", (row) => span(row.oldest_queued_seconds)],
      [">In", (row) => rate(row.flow?.accepted)],
      [">Out", (row) => rate(row.flow?.finished)],
      [">Run p99", (row) => bound(row.run_p99_bucket)],
      [">Oldest running", (row) => span(row.oldest_running_seconds)],
      [">Failing", (row) => percent(row.error_ratio)],
    ],
  },
  event_loop: {
    title: "Event loops",
    part: "event_loops",
    plot: ["lag p99", (row) => ceiling(row.lag_p99_bucket), span],
    columns: [
      [">Lag p99", (row) => bound(row.lag_p99_bucket)],
      [">Blocked for", (row) => span(row.blocked_seconds)],
    ],
  },
  connection_pool: {
    title: "Connection pools",
    part: "connection_pools",
    plot: ["waiters", (row) => row.waiters, number],
    columns: [
      ["In use", (row) => bar(row.in_use, row.max, row.utilization_ratio)],
      [">Waiters", (row) => number(row.waiters)],
      [">Oldest waiter", (row) => span(row.oldest_waiter_seconds)],
      [">Wait p99", (row) => bound(row.acquire_p99_bucket)],
      [">Timeouts", (row) => number(row.timeouts)],
      [">Hold p99", (row) => bound(row.hold_p99_bucket)],
      [">Oldest checkout", (row) => span(row.oldest_checkout_seconds)],
    ],
  },
  database: {
    title: "Databases",
    part: "databases",
    plot: ["lock waiters", lockWaiters, number],
    columns: [
      ["Connections", (row) => bar(row.connections, row.connections_max)],
      ["Server", (row) => (row.down ? h("strong.loses", {}, `down: ${row.down.reason}`) : row.version)],
      [">Lock waiters", (row) => number(lockWaiters(row))],
      [">Slow queries", (row) => number(row.slow_queries_running)],
      [">Oldest transaction", (row) => span(row.oldest_transaction_seconds)],
      [">Oldest idle one", (row) => span(row.oldest_idle_transaction_seconds)],
    ],
  },
};

const TASK_COLUMNS = [
  ["Table", (row) => text(row.table)],
  ["Database", (row) => text(row.database)],
  ["Status", (row) => text(row.status)],
  [">Rows", (row) => number(row.rows)],
  [">Oldest", (row) => span(row.oldest_seconds)],
];
const CHECKOUT_COLUMNS = [
  ["Pool", (row) => text(row.pool)],
  ["Taken at", (row) => site(row.site)],
  ["Operation", (row) => (row.operation ? text(row.operation) : "–")],
  ["Its holder", (row) => (row.holder_has_ended ? h("strong.loses", {}, "has ended") : "–")],
  ["On the server", (row) => (row.state ? [words(row.state), " on ", text(row.database)] : "–")],
  [">Session", (row) => String(row.session_id ?? "–")],
  [">Held for", (row) => span(row.seconds)],
];
const KEY_COLUMNS = [
  ["Operation", (row) => text(row.operation)],
  ["Key", (row) => text(row.key)],
  [">Runs in the last minute", (row) => number(row.runs)],
];

export function table(title, columns, rows, severityOf = () => "") {
  if (!rows.length) return null;
  const [shown, more] = folded(title, rows, ROWS);
  const align = (heading) => (heading.startsWith(">") ? "number" : "");
  const head = columns.map(([heading]) => h(`th.${align(heading)}`, {}, heading.replace(">", "")));
  const cells = (row) => columns.map(([heading, cell]) => h(`td.${align(heading)}`, {}, cell(row)));
  const body = shown.map((row) => h(`tr.${severityOf(row)}`, {}, cells(row)));
  const grid = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  return h("section", { "aria-label": title }, h("h3", {}, title), h("div.panel", {}, grid), more);
}

function linkTable(link, status, plots) {
  const { title, part, plot: [what, , format], columns } = LINKS[link];
  const troubles = status.findings.filter((finding) => finding.link === link && finding.severity !== "info");
  const severities = new Map(troubles.reverse().map((finding) => [finding.subject, finding.severity]));
  const trend = plots ? [[`Trend: ${what}`, (row) => plots.draw(`${link} ${row.name}`, format)]] : [];
  const all = [["Name", (row) => text(row.name)], ...columns, ...trend];
  return table(title, all, status[part], (row) => severities.get(row.name) ?? "");
}

function lockNode(node) {
  const one = node.id === 0 ? "A prepared transaction" : `Session ${node.id}`;
  const who = node.sessions > 1 ? count(node.sessions, "session") : node.sessions ? one : "A holder that cannot be seen";
  const wait = node.waits_for;
  const facts = [
    node.user && text(node.user),
    node.id && node.program && [node.is_backup ? "backup " : "program ", text(node.program)],
    node.id && node.host && ["from ", text(node.host)],
    node.id && node.rows_changed != null && `${count(node.rows_changed, "row")} changed`,
    wait ? [`waiting for a ${wait.kind} lock`, wait.table && " on ", wait.table && text(wait.table)] : node.state && words(node.state),
    node.seconds != null && span(node.seconds),
    node.pool && ["from pool ", text(node.pool), node.site && " at ", node.site && site(node.site)],
    node.held_up && h("strong", {}, `holds up ${number(node.held_up)}`),
  ];
  const line = [h("strong", {}, who), facts.filter(Boolean).map((fact) => h("span.fact", {}, fact))];
  return h("li", {}, h("div", {}, line), node.statement && h("code.quiet", {}, node.statement));
}

function lockTree(db) {
  if (!db.lock_tree.length) return null;
  const [nodes, more] = folded(`locks ${db.name}`, db.lock_tree, ROWS);
  const lists = [h("ul.tree.panel")];
  for (const node of nodes) {
    lists.length = Math.min(lists.length, node.depth + 1);
    lists[node.depth] ??= lists[node.depth - 1].lastChild.appendChild(h("ul"));
    lists[node.depth].append(lockNode(node));
  }
  const omitted = db.lock_tree_omitted && h("p.quiet", {}, `${number(db.lock_tree_omitted)} more are in poolwatch blockers.`);
  return h("section", { "aria-label": "Lock tree" }, h("h3", {}, "Lock tree of ", text(db.name)), lists[0], more, omitted);
}

export function plotted(status) {
  return Object.entries(LINKS).flatMap(([link, { part, plot: [, value] }]) =>
    status[part].map((row) => [`${link} ${row.name}`, value(row)]),
  );
}

/** Without `plots`, there are no trends. */
export function tables(status, plots) {
  const tasks = status.databases.flatMap((db) => db.task_tables.map((row) => ({ ...row, database: db.name })));
  return [
    ...Object.keys(LINKS).map((link) => linkTable(link, status, plots)),
    ...status.databases.map(lockTree),
    table("Task tables", TASK_COLUMNS, tasks),
    table("Oldest checkouts", CHECKOUT_COLUMNS, status.oldest_checkouts),
    table("Most repeated keys", KEY_COLUMNS, status.repeated_keys),
  ];
}
