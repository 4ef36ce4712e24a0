// Hash router: renders the page that matches location.hash.

import { createElement } from "./core/dom.js";
import { setConnectionStatus } from "./core/polling.js";
import { updateTokenButton } from "./core/token.js";
import { registerDropListeners } from "./diagnose/file-drop.js";
import { createDiagnosePage } from "./diagnose/page.js";
import { createFleetPage } from "./fleet/page.js";
import { createJobsPage } from "./models/jobs-page.js";
import { createModelListPage } from "./models/list-page.js";
import { createModelPage } from "./models/page.js";
import { renderEmptyState } from "./components/elements.js";
import { createSensorPage } from "./sensor/page.js";

// Each route is [hash pattern, navigation link href, createPage(abortSignal, name)].
const ROUTES = [
  [/^(?:#\/?)?(?:\?.*)?$/, "#/", createFleetPage],
  [/^#\/sensors\/([^/]+)$/, "#/", createSensorPage],
  [/^#\/models$/, "#/models", createModelListPage],
  [/^#\/models\/([^/]+)$/, "#/models", createModelPage],
  [/^#\/jobs$/, "#/jobs", createJobsPage],
  [/^#\/diagnose$/, "#/diagnose", createDiagnosePage],
];

let pageController = new AbortController();

function createNotFoundPage() {
  const fleetLink = createElement("a", { href: "#/" }, "Go to the fleet");
  return createElement(
    "div",
    {},
    createElement("h1", {}, "Page not found"),
    renderEmptyState("The URL does not match a console page", fleetLink),
  );
}

function matchRoute(hash) {
  for (const [pattern, navigationHref, createPage] of ROUTES) {
    const match = pattern.exec(hash);
    try {
      if (match) return { navigationHref, createPage, name: decodeURIComponent(match[1] ?? "") };
    } catch {
      break;
    }
  }
  return { createPage: createNotFoundPage };
}

function renderRoute() {
  pageController.abort();
  pageController = new AbortController();
  setConnectionStatus(null);
  for (const dialog of document.querySelectorAll("dialog:not(.token)")) dialog.close();
  const { navigationHref, createPage, name } = matchRoute(location.hash);
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.getAttribute("href") === navigationHref ? "page" : null;
  }
  document.querySelector("main").replaceChildren(createPage(pageController.signal, name));
  const heading = document.querySelector("h1");
  document.title = `${heading.textContent} · rotorwatch`;
  scrollTo(0, 0);
  heading.tabIndex = -1;
  heading.focus({ preventScroll: true });
}

history.scrollRestoration = "manual";
addEventListener("hashchange", renderRoute);
updateTokenButton();
registerDropListeners();
renderRoute();
