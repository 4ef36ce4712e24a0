// Form for the capture metadata that a file may lack: sample rate, speed, bearing, channel and unit.

import { getJson } from "../core/api.js";
import { createElement, patchChildren } from "../core/dom.js";
import { renderNotice } from "../components/elements.js";
import { renderButton, renderField, renderSelect, renderTextField } from "../components/controls.js";
import {
  NON_NEGATIVE_INPUT_ATTRIBUTES,
  renderBearingField,
  renderRpmField,
  renderUnitField,
} from "../components/machine-fields.js";
import { BUILTIN_MODEL } from "../components/model-usage.js";

// Patterns that match an API error message to the form field that it refers to.
const FIELD_ERROR_PATTERNS = {
  sample_rate: /sample.rate/i,
  rpm: /needs rpm|rpm (is|must)/,
  bearing: /needs .*bearing \(|^(The |Unknown |No )?bearing|bpf[io]/,
  channel: /--channel|channels?\b.*needs|needs.*channel/,
};

export async function createSettingsForm(onSubmit) {
  // A token with only the diagnose permission cannot list models.
  const modelsRequest = getJson("models").catch(() => ({ models: [{ name: BUILTIN_MODEL }] }));
  const { models } = await modelsRequest;
  const errorElement = createElement("div", { role: "alert" });
  let previousOverrides = [];
  const reuseButton = renderButton("Use the last file's settings", reusePreviousOverrides, { hidden: true });
  const element = createElement(
    "form.stack",
    {
      onsubmit(event) {
        event.preventDefault();
        onSubmit();
      },
    },
    errorElement,
    createElement(
      "div.fields",
      {},
      renderTextField("Sample rate (Hz)", { name: "sample_rate", ...NON_NEGATIVE_INPUT_ATTRIBUTES }),
      renderRpmField(),
      renderBearingField(),
      renderTextField("Channel", { name: "channel" }, "A name or a zero-based index."),
      renderUnitField(),
      renderField(
        "Model",
        renderSelect(
          { name: "model" },
          models.map(({ name }) => [name, name]),
          BUILTIN_MODEL,
        ),
      ),
    ),
    createElement(
      "div.actions",
      {},
      createElement("button.primary", {}, "Diagnose"),
      reuseButton,
      createElement("span.muted", {}, "Empty fields are read from the file."),
    ),
  );

  const getEntries = () => [...new FormData(element)].filter(([, value]) => value.trim());

  function reusePreviousOverrides() {
    for (const [name, value] of previousOverrides) element.elements[name].value = value;
    onSubmit();
  }

  /** Clears the metadata fields, so one file's sample rate or speed is not applied to the next file. */
  function clearOverrides() {
    const overrides = getEntries().filter(([name]) => name !== "model");
    if (overrides.length) previousOverrides = overrides;
    for (const [name] of overrides) element.elements[name].value = "";
    reuseButton.hidden = !previousOverrides.length;
  }

  /** Shows the API `error` for `filename` and marks the invalid fields. A null `error` clears both. */
  function showError(error, filename) {
    const detail = error?.message.replace(`${filename}: `, "") ?? "";
    const fields = Object.keys(FIELD_ERROR_PATTERNS).map((fieldName) => element.elements[fieldName]);
    const invalidFields = fields.filter(
      (input) => error?.status === 422 && FIELD_ERROR_PATTERNS[input.name].test(detail),
    );
    for (const input of fields) input.ariaInvalid = invalidFields.includes(input) ? "true" : null;
    // Replace the message's final sentence, which refers to command-line options.
    const message = error?.message.replace(/(?<=\.) [^.]* --[a-z-]+, or the field .*$/, " Fill it in below.");
    patchChildren(errorElement, error && renderNotice(invalidFields.length ? "warn" : "bad", message));
    invalidFields[0]?.focus();
  }

  return { element, getEntries, clearOverrides, showError };
}
