// The access token, stored per tab in sessionStorage.

import { createElement } from "./dom.js";

const STORAGE_KEY = "rotorwatch.token";
let pendingPrompt = null;

export const getToken = () => sessionStorage.getItem(STORAGE_KEY);

export function updateTokenButton() {
  const button = document.getElementById("change-token");
  button.hidden = !getToken();
  button.onclick = () => {
    sessionStorage.removeItem(STORAGE_KEY);
    location.reload();
  };
}

/** Resolves when the dialog closes. Concurrent requests that receive a 401 share one dialog. */
export function promptForToken() {
  pendingPrompt ??= new Promise((resolve) => {
    const input = createElement("input", {
      type: "password",
      required: true,
      autocomplete: "off",
      pattern: "[ -~]+",
    });
    const form = createElement(
      "form.stack",
      { method: "dialog", onsubmit: () => sessionStorage.setItem(STORAGE_KEY, input.value.trim()) },
      createElement("h2", { id: "token-title" }, "This service requires a token"),
      createElement(
        "p.muted",
        {},
        "Ask the service's administrator for one. It is stored until you close this tab.",
      ),
      createElement("label.field", {}, "Token", input),
      getToken() && createElement("p.notice.bad", { role: "alert" }, "That token was not accepted."),
      createElement("div.actions.end", {}, createElement("button.primary", {}, "Continue")),
    );
    const dialog = createElement(
      "dialog.token",
      { "aria-labelledby": "token-title", closedby: "none" },
      form,
    );
    dialog.onclose = () => {
      dialog.remove();
      pendingPrompt = null;
      updateTokenButton();
      resolve();
    };
    document.body.append(dialog);
    dialog.showModal();
  });
  return pendingPrompt;
}
