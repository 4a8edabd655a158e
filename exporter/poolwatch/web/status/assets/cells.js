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
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const words = (state) => state?.replaceAll("_", " ") ?? "–";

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
    const [start, end] = [points[0][0], points.at(-1)[0]];
    const peak = Math.max(...points.map(([, value]) => value ?? 0));
    // A young plot fills half a minute, so that a trend shows from the first seconds.
    const seconds = Math.max(end - start, 30);
    let drawnUntil = -Infinity;
    const steps = points.map(([at, value]) => {
      const joined = at - drawnUntil <= PLOT_GAP_SECONDS;
      drawnUntil = value == null ? -Infinity : at;
      if (value == null) return "";
      const x = (2 + ((at - start) / seconds) * (PLOT_WIDTH - 4)).toFixed(1);
      const y = (PLOT_HEIGHT - 2 - (value / (peak || 1)) * (PLOT_HEIGHT - 4)).toFixed(1);
      return joined ? `L${x} ${y}` : `M${x} ${y}h0`;
    });
    const drawn = h("svg.plot", { viewBox: `0 0 ${PLOT_WIDTH} ${PLOT_HEIGHT}` }, h("path", { d: steps.join("") }));
    return h("span", { title: `From 0 to ${format(peak)}, over ${span(end - start)}` }, drawn);
  }
}
