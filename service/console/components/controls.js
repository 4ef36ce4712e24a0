// Buttons, form fields, dialogs and toasts.

import { createElement, patchChildren } from "../core/dom.js";
import { renderNotice } from "./elements.js";

const TOAST_DURATION_MS = 6000;
let lastElementId = 0;

/** `action` may be asynchronous. Errors are shown as toasts; clicks are ignored while it is pending. */
export function renderButton(text, action, { variant, ...attributes } = {}) {
  async function handleClick({ currentTarget: button }) {
    if (button.isPending) return;
    button.isPending = true;
    try {
      await action();
    } catch (error) {
      showToast(error.message, "bad");
    }
    button.isPending = false;
  }
  return createElement(
    "button",
    { type: "button", key: text, class: variant, onclick: handleClick, ...attributes },
    text,
  );
}

export function showToast(text, variant = "good") {
  const dismissToast = () => message.remove();
  const message = renderNotice(
    variant,
    createElement("span", {}, text),
    renderButton("×", dismissToast, { variant: "link", "aria-label": "Dismiss" }),
  );
  document.getElementById("toasts").replaceChildren(message);
  if (variant === "good") setTimeout(dismissToast, TOAST_DURATION_MS);
}

export function renderField(label, control, hint) {
  const id = (control.id = `field-${++lastElementId}`);
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  return createElement(
    "div.field",
    {},
    createElement("label", { for: id }, label),
    control,
    hint && createElement("small", { id: `${id}-hint` }, hint),
  );
}

export function renderTextField(label, attributes, hint, suggestions) {
  const datalist =
    suggestions &&
    createElement(
      "datalist",
      { id: `list-${++lastElementId}` },
      suggestions.map((value) => createElement("option", { value })),
    );
  const input = createElement("input", {
    autocomplete: "off",
    spellcheck: "false",
    list: datalist?.id,
    ...attributes,
  });
  const fieldElement = renderField(label, input, hint);
  if (datalist) fieldElement.append(datalist);
  return fieldElement;
}

/** `options` are [value, text] pairs. */
export function renderSelect(attributes, options, selectedValue) {
  const renderOption = ([value, text]) =>
    createElement("option", { value, selected: value === selectedValue }, text);
  return createElement("select", attributes, options.map(renderOption));
}

/** Opens a modal form. It closes when `onSubmit(formData)` succeeds, and otherwise shows the error. */
export function openFormDialog({ title, content, confirmLabel, variant = "primary", onSubmit }) {
  const errorElement = createElement("div", { role: "alert" });
  const submitButton = createElement("button", { class: variant }, confirmLabel);
  const cancelButton = renderButton("Cancel", () => dialog.close(), { autofocus: variant === "danger" });
  const form = createElement(
    "form.stack",
    {},
    createElement("h2", {}, title),
    content,
    errorElement,
    createElement("div.actions.end", {}, cancelButton, submitButton),
  );
  const dialog = createElement("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submitButton.ariaBusy) return;
    submitButton.ariaBusy = "true";
    try {
      await onSubmit(new FormData(form));
      dialog.close();
    } catch (error) {
      if (dialog.open) patchChildren(errorElement, renderNotice("bad", error.message));
      else showToast(error.message, "bad");
    }
    submitButton.ariaBusy = null;
  };
  document.body.append(dialog);
  dialog.showModal();
  return form;
}

/** Opens a confirmation dialog for a destructive action. */
export function openConfirmDialog(title, text, confirmLabel, onSubmit) {
  openFormDialog({ title, content: createElement("p", {}, text), confirmLabel, variant: "danger", onSubmit });
}
