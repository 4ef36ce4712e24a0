// Empty state of the fleet page, with commands that send a first capture.

import { createElement } from "../core/dom.js";
import { getToken } from "../core/token.js";
import { renderEmptyState } from "../components/elements.js";
import { renderButton, showToast } from "../components/controls.js";

export function renderEmptyFleet() {
  const serviceUrl = new URL(".", location.href).href;
  const curlLines = [
    "awk 'BEGIN { for (i = 0; i < 25600; i++) print rand() - rand() }' |",
    `curl '${serviceUrl}diagnose' -F file=@- \\`,
    getToken() && '-H "Authorization: Bearer $ROTORWATCH_TOKEN" \\',
    "-F sensor=pump-1 -F sample_rate=25600 -F rpm=1480 -F bearing=6205",
  ];
  return renderEmptyState(
    "No sensors yet",
    createElement(
      "p",
      {},
      "A sensor appears here with its first capture. This sends one second of noise as pump-1:",
    ),
    renderCommand(curlLines.filter(Boolean).join("\n  ")),
    createElement("p", {}, "Or replay a simulated plant with wearing bearings:"),
    renderCommand(`rotorwatch replay simulator --url '${serviceUrl}'`),
    createElement(
      "p",
      {},
      "Or ",
      createElement("a", { href: "#/diagnose" }, "diagnose a file"),
      " of your own.",
    ),
  );
}

function renderCommand(text) {
  const copyToClipboard = () => navigator.clipboard.writeText(text).then(() => showToast("Copied."));
  // navigator.clipboard is available only in secure contexts (HTTPS or loopback).
  return createElement(
    "div.command",
    {},
    createElement("pre", {}, text),
    navigator.clipboard && renderButton("Copy", copyToClipboard),
  );
}
