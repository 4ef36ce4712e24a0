// Fleet page, sorted by descending severity. Only one page of rows is in the DOM, whatever the fleet's size.

import { getJson } from "../core/api.js";
import { createElement, hasFocusOrSelection, patchChildren } from "../core/dom.js";
import { formatCount, formatNumber } from "../core/format.js";
import { createPollingView } from "../core/polling.js";
import { renderEmptyState, renderPageHeader } from "../components/elements.js";
import { renderButton } from "../components/controls.js";
import { renderLevelBadge, needsAcknowledgment } from "../components/status.js";
import { openAddSensorDialog } from "../sensor/settings.js";
import { LEVEL_FILTERS, STATUS_FILTERS, filterSensors, readViewState, writeViewState } from "./filters.js";
import { COLUMN_HEADINGS, renderSensorRow } from "./rows.js";
import { renderEmptyFleet } from "./empty-state.js";

const PAGE_SIZE = 50;
let savedScrollState = {};

export function createFleetPage(abortSignal) {
  const viewState = readViewState();
  let sensors = null;
  let url = location.hash;

  const searchInput = createElement("input", {
    type: "search",
    value: viewState.search,
    placeholder: "Search names, reasons, labels",
    "aria-label": "Search sensors",
    oninput: () => updateViewState({ search: searchInput.value }),
  });
  const [levelFilters, statusFilters] = ["levels", "chips"].map((className) =>
    createElement(`div.${className}`),
  );
  const [emptyState, noMatchesState, totalLabel, pagination] = [
    createElement("div"),
    createElement("div"),
    createElement("span.muted"),
    createElement("div.pager"),
  ];
  const tableBody = createElement("tbody");
  const tableHead = createElement(
    "thead",
    {},
    createElement(
      "tr",
      {},
      COLUMN_HEADINGS.map((text) => createElement("th", { scope: "col" }, text)),
    ),
  );
  const table = createElement(
    "table.fleet",
    { "aria-label": "Sensors, most urgent first" },
    tableHead,
    tableBody,
  );
  const fleetContent = createElement(
    "div.stack",
    {},
    levelFilters,
    createElement(
      "section.card.flush",
      {},
      createElement("div.toolbar", {}, searchInput, statusFilters),
      table,
      noMatchesState,
      pagination,
    ),
  );

  function updateViewState(changes) {
    Object.assign(viewState, { page: 1 }, changes);
    writeViewState(viewState);
    url = location.hash;
    renderFleet();
  }

  function renderFilterToggle(filterKey, { id, predicate }, ...content) {
    const onclick = () => updateViewState({ [filterKey]: viewState[filterKey] === id ? null : id });
    const matchCount = createElement("strong", {}, formatNumber(sensors.filter(predicate).length));
    return createElement(
      "button",
      { type: "button", "aria-pressed": String(viewState[filterKey] === id), onclick },
      content,
      " ",
      matchCount,
    );
  }

  function clearFilters() {
    searchInput.value = "";
    updateViewState({ search: "", level: null, mark: null });
    searchInput.focus();
  }

  function renderFleet(activeSensor) {
    const matchingSensors = filterSensors(sensors, viewState);
    const pageCount = Math.max(1, Math.ceil(matchingSensors.length / PAGE_SIZE));
    const page = Math.min(viewState.page, pageCount);
    const firstIndex = (page - 1) * PAGE_SIZE;
    const visibleSensors = matchingSensors.slice(firstIndex, firstIndex + PAGE_SIZE);
    const rangeLabel = `${formatNumber(firstIndex + 1)}–${formatNumber(firstIndex + visibleSensors.length)} of ${formatCount(matchingSensors.length, "sensor")}`;
    if (activeSensor && !visibleSensors.includes(activeSensor)) visibleSensors.push(activeSensor);

    fleetContent.hidden = !sensors.length;
    table.hidden = !visibleSensors.length;
    patchChildren(emptyState, !sensors.length && renderEmptyFleet());
    patchChildren(
      totalLabel,
      sensors.length > 0 && `${formatCount(sensors.length, "sensor")}, most urgent first`,
    );
    patchChildren(
      levelFilters,
      LEVEL_FILTERS.map((filter) => renderFilterToggle("level", filter, renderLevelBadge(filter.id))),
    );
    patchChildren(
      statusFilters,
      STATUS_FILTERS.map((filter) => renderFilterToggle("mark", filter, filter.label)),
    );
    patchChildren(tableBody, visibleSensors.map(renderSensorRow));
    patchChildren(
      noMatchesState,
      !visibleSensors.length && renderEmptyState("No sensor matches", renderButton("Show all", clearFilters)),
    );
    const renderPageButton = (text, targetPage) => {
      const isOutOfRange = targetPage < 1 || targetPage > pageCount;
      return (
        pageCount > 1 &&
        renderButton(text, () => isOutOfRange || goToPage(targetPage), {
          "aria-disabled": isOutOfRange && "true",
        })
      );
    };
    patchChildren(
      pagination,
      matchingSensors.length > 0 && [
        createElement("span.muted", {}, rangeLabel),
        renderPageButton("Previous", page - 1),
        renderPageButton("Next", page + 1),
      ],
    );
  }

  function goToPage(page) {
    updateViewState({ page });
    tableBody.querySelector("a").focus();
  }

  function render(fleet) {
    const isFirstRender = !sensors;
    sensors = fleet.sensors;
    // Keep the row that has focus or a selection, even if its sensor is no longer on this page.
    const activeRow = [...tableBody.children].find(hasFocusOrSelection);
    renderFleet(activeRow && sensors.find((sensor) => sensor.id === activeRow.key));
    const unacknowledgedCount = sensors.filter(needsAcknowledgment).length;
    document.title = `${unacknowledgedCount ? `(${unacknowledgedCount}) ` : ""}Fleet · rotorwatch`;
    if (isFirstRender && savedScrollState.url === url) scrollTo(0, savedScrollState.scrollY);
  }

  abortSignal.onabort = () => (savedScrollState = { url, scrollY });
  const { element } = createPollingView(abortSignal, createElement("div", {}, emptyState, fleetContent), {
    load: (abortSignal) => getJson("sensors", abortSignal),
    render,
  });
  const actions = createElement(
    "div.actions",
    {},
    renderButton("Add sensor", () => openAddSensorDialog()),
  );
  return createElement("div", {}, renderPageHeader("Fleet", { subtitle: totalLabel, actions }), element);
}
