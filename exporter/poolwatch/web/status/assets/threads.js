// Stacks, grouped. The application's own frames stand out, and the libraries' are folded away.

import { count, number, site, span } from "./cells.js";
import { expanded, h, toggle } from "./dom.js";

function frame({ text, is_own }) {
  const [, place = text, name] = text.match(/^(.*:\d+) in (.*)$/s) ?? [];
  const folder = place.match(/^.*[/\\]/s)?.[0];
  const line = [site(place), name && [" in ", h("code", {}, name)]];
  return h("li", {}, is_own ? h("mark", {}, line) : line, folder && h("code.folder", {}, folder));
}

function threadGroup(group, owner) {
  const name = `frames ${owner} ${group.id}`;
  const { kind, name: awaited } = group.wait;
  const facts = [
    group.executor && ["of ", h("code", {}, group.executor)],
    ...group.operations.map((operation) => h("code", {}, operation)),
    group.site && !group.frames.some((one) => one.is_own) && ["at ", site(group.site)],
    kind !== "unknown" && [`wait: ${kind} `, awaited && h("code", {}, awaited)],
    group.unmoved && `${number(group.unmoved)} unmoved`,
  ];
  // The innermost frame says what it waits in, and the application's own say why.
  const telling = group.frames.filter((one, index) => one.is_own || index < (group.site ? 1 : 5));
  const label = expanded.has(name) ? "Show fewer frames" : `Show all ${group.frames.length} frames`;
  return h(
    "li",
    {},
    h("div", {}, h("strong", {}, count(group.count, "thread")), facts.filter(Boolean).map((fact) => h("span.fact", {}, fact))),
    h("div.quiet", {}, group.names.join(", "), group.count > group.names.length && " and more"),
    group.frames.length
      ? h("ol.frames", {}, (expanded.has(name) ? group.frames : telling).map(frame))
      : h("p.quiet", {}, "Its stack could not be read."),
    telling.length < group.frames.length && toggle(name, label),
  );
}

export function threadGroups(groups, owner, age) {
  const note = `Innermost call first, with the application's lines marked.${age >= 5 ? ` Read ${span(age)} earlier.` : ""}`;
  return h("div.threads", {}, h("p.quiet", {}, note), h("ul", {}, groups.map((group) => threadGroup(group, owner))));
}
