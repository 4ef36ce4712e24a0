// Shared presentational elements: headers, cards, notices, tables, meters and links.

import { encodePath } from "../core/api.js";
import { createElement } from "../core/dom.js";

export function renderPageHeader(title, { backLink, subtitle, actions } = {}) {
  return createElement(
    "div.page-head",
    {},
    backLink && createElement("a.back", { href: backLink[1] }, backLink[0]),
    createElement("div.title", {}, createElement("h1", {}, title), subtitle),
    actions,
  );
}

export function renderCard(title, actions, ...content) {
  return createElement(
    "section.card",
    { "aria-label": title, key: title },
    createElement("header", {}, createElement("h2", {}, title), actions),
    content,
  );
}

export function renderEmptyState(title, ...content) {
  return createElement("div.empty-state", {}, createElement("h2", {}, title), content);
}

/** `variant` is "good", "warn", "bad" or "info". */
export function renderNotice(variant, ...content) {
  return createElement(`div.notice.${variant}`, {}, content);
}

export function renderTag(text, variant = "plain") {
  return createElement(`span.tag.${variant}`, {}, text);
}

/** `pairs` are [name, value]; falsy entries are omitted. */
export function renderDefinitionList(pairs) {
  const renderItem = ([name, value]) =>
    createElement("div", { key: name }, createElement("dt", {}, name), createElement("dd", {}, value));
  return createElement("dl.definition-list", {}, pairs.filter(Boolean).map(renderItem));
}

/** `rows` come from `renderTableRow`. On overflow the table scrolls horizontally, also by keyboard. */
export function renderTable(label, headings, rows) {
  const tableHead = createElement(
    "thead",
    {},
    createElement(
      "tr",
      {},
      headings.map((text) => createElement("th", { scope: "col" }, text)),
    ),
  );
  const containerAttributes = { tabindex: 0, role: "group", "aria-label": label, key: label };
  return createElement(
    "div.scroll",
    containerAttributes,
    createElement("table", { "aria-label": label }, tableHead, createElement("tbody", {}, rows)),
  );
}

export function renderTableRow(key, headerCell, ...dataCells) {
  return createElement(
    "tr",
    { key },
    createElement("th", { scope: "row" }, headerCell),
    dataCells.map((cell) => createElement("td", {}, cell)),
  );
}

/** Renders `fraction` (0 to 1) as a bar, followed by its text equivalent `text`. */
export function renderMeter(fraction, text) {
  const fill = createElement("span", { style: { width: `${100 * Math.min(1, fraction ?? 0)}%` } });
  return createElement("span.meter", {}, createElement("span.bar", {}, fill), text);
}

export const renderSensorLink = (id) => createElement("a.name", { href: encodePath`#/sensors/${id}` }, id);

/** `reference` is `name` or `name@version`. */
export const renderModelLink = (reference) =>
  createElement("a.name", { href: encodePath`#/models/${getModelName(reference)}` }, reference);

export const getModelName = (reference) => reference.split("@")[0];

export const joinWithCommas = (nodes) => nodes.map((node, index) => [index > 0 && ", ", node]);
