// Figures, bars and plots. A figure that is null is unknown, and shows as a dash.

import { h } from "./dom.js";

const PLOT_SECONDS = 180;
const PLOT_GAP_SECONDS = 20;
const [PLOT_WIDTH, PLOT_HEIGHT] = [120, 22];

const known = (format) => (value) => (value == null ? "–" : format(value));

export const number = known((value) => Math.round(value).toLocaleString("en"));
export const rate = known((value) => `${value < 9.95 ? Number(value.toPrecision(2)) : number(value)}/s`);
export const percent = known((ratio) => `${ratio > 0 && ratio < 0.01 ? "<1" : Math.round(ratio * 100)}%`);
export const span = known((seconds) => {
  if (seconds === 0) return "0";
  if (seconds < 0.9995) return seconds < 0.001 ? "<1 ms" : `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 9.95 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
});
/** A quantile, as all that a histogram knows of it. */
export const bound = known(({ above, at_most }) => `${at_most == null ? ">" : "≤"} ${span(at_most ?? above).replace(".0", "")}`);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const words = (state) => state?.replaceAll("_", " ") ?? "–";

/** A Unix time in the reader's zone, which it names, since a record is read elsewhere and later. */
export const dated = (at) => new Date(at * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });

export function clock(at) {
  const date = new Date(at * 1000);
  const shown = date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
  return h("time", { datetime: date.toISOString(), title: dated(at) }, shown);
}

/** The file and line, with the whole path on hover. */
export const site = (path) => (path ? h("code", { title: path }, path.split(/[/\\]/).at(-1)) : "–");

/** `ratio` is the worst process's, so it may be above used ÷ limit. */
export function bar(used, limit, ratio = used / limit) {
  if (used == null || !limit) return h("span.meter", {}, number(used));
  const level = ratio > 0.8 ? "critical" : ratio > 0.6 ? "warning" : "";
  const fill = h("rect", { width: `${Math.round(Math.min(ratio, 1) * 100)}%`, height: "100%" });
  const drawn = h(`svg.bar.${level}`, { role: "img", "aria-label": `${percent(ratio)} used` }, fill);
  return h("span.meter", {}, drawn, `${number(used)} / ${number(limit)}`);
}

/** `[seconds, value]` points on an axis. The line breaks where a value is unknown, or after `gap` seconds with none. */
export function plot(points, format, { from, to, gap = Infinity, mark }) {
  const peak = Math.max(...points.map(([, value]) => value ?? 0));
  const x = (at) => (2 + ((at - from) / (to - from || 1)) * (PLOT_WIDTH - 4)).toFixed(1);
  let drawnUntil = null;
  const steps = points.map(([at, value]) => {
    const joined = drawnUntil != null && at - drawnUntil <= gap;
    drawnUntil = value == null ? null : at;
    if (value == null) return "";
    const y = (PLOT_HEIGHT - 2 - (value / (peak || 1)) * (PLOT_HEIGHT - 4)).toFixed(1);
    return joined ? `L${x(at)} ${y}` : `M${x(at)} ${y}h0`;
  });
  const lines = [mark && h("path.onset", { d: `M${x(mark)} 0V${PLOT_HEIGHT}` }), h("path", { d: steps.join("") })];
  const drawn = h("svg.plot", { viewBox: `0 0 ${PLOT_WIDTH} ${PLOT_HEIGHT}`, preserveAspectRatio: "none" }, lines);
  return h("span", { title: `From 0 to ${format(peak)}, over ${span(points.at(-1)[0] - from)}` }, drawn);
}

/** What each plot has shown since the page was opened. */
export class Plots {
  #series = new Map();

  /** Forgets every series that is not among these `[key, value]` pairs. */
  record(now, values) {
    const recent = (key) => (this.#series.get(key) ?? []).filter(([at]) => now - at <= PLOT_SECONDS);
    this.#series = new Map(values.map(([key, value]) => [key, [...recent(key), [now, value]]]));
  }

  draw(key, format) {
    const points = this.#series.get(key);
    const from = points[0][0];
    // A young plot fills half a minute, so that a trend shows from the first seconds.
    return plot(points, format, { from, to: Math.max(points.at(-1)[0], from + 30), gap: PLOT_GAP_SECONDS });
  }
}
