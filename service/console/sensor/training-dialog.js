// Dialog that labels a time range and selects the model to train on it.

import { getJson, sendRequest } from "../core/api.js";
import { CHOICES } from "../core/choices.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatCount, formatTimestamp } from "../core/format.js";
import { getModelName, renderNotice } from "../components/elements.js";
import { renderField, openFormDialog, renderSelect, renderTextField } from "../components/controls.js";
import {
  BUILTIN_MODEL,
  getUnpinnedSensors,
  getModelReferences,
  getAssignedSensors,
} from "../components/model-usage.js";

const TRAINING_MODES = [
  ["fork", "A copy of a model"],
  ["existing", "An existing model"],
  ["new", "A new model"],
];
const FIELD_NAMES_BY_MODE = { existing: ["existing"], fork: ["source", "name"], new: ["method", "name"] };

/** `onJobStarted` receives {id, model, source}: the job id, the model name and the fork source, if any. */
export async function openTrainingDialog(sensor, [start, end], bufferedCount, onJobStarted) {
  const [{ models }, { sensors }] = await Promise.all([getJson("models"), getJson("sensors")]);
  const countOtherSensors = (name, getSensors) =>
    getSensors(name, sensors).filter(({ id }) => id !== sensor.id).length;
  // Default to in-place training only for an unpinned model that no other sensor uses.
  const exclusiveModel = getModelReferences(sensor).find(
    (name) =>
      name !== BUILTIN_MODEL && name === getModelName(name) && !countOtherSensors(name, getAssignedSensors),
  );
  const source = exclusiveModel ?? getModelReferences(sensor)[0];
  const buildOptions = (modelNames) => [...new Set(modelNames)].map((name) => [name, name]);
  const modelNames = models.map(({ name }) => name);

  const renderModeOption = ([value, text]) =>
    createElement(
      "label.choice",
      {},
      createElement("input", {
        type: "radio",
        name: "mode",
        value,
        checked: value === (exclusiveModel ? "existing" : "fork"),
      }),
      text,
    );
  const fields = {
    existing: renderField(
      "Model",
      renderSelect({ name: "existing" }, buildOptions(modelNames), getModelName(source)),
    ),
    source: renderField(
      "Copy of",
      renderSelect({ name: "source" }, buildOptions([...modelNames, source]), source),
    ),
    method: renderField(
      "Method",
      renderSelect({ name: "method" }, buildOptions(CHOICES.methods), CHOICES.default_method),
    ),
    name: renderTextField("Model name", {
      name: "name",
      value: generateUniqueName(sensor.id, modelNames),
      maxlength: 80,
    }),
  };
  const impactNotice = createElement("div", { role: "status" });
  const classes = [
    ...new Set(
      models
        .filter(({ name }) => getModelReferences(sensor).map(getModelName).includes(name))
        .flatMap((model) => model.classes),
    ),
  ];
  const hint =
    "An existing or a new class. Start the label of a healthy condition with “healthy”; any other label counts as a fault.";

  const form = openFormDialog({
    title: "Label time range",
    content: [
      createElement(
        "p.muted",
        {},
        `${formatCount(bufferedCount, "buffered capture")} of `,
        createElement("span.name", {}, sensor.id),
        `, ${formatTimestamp(start)} to ${formatTimestamp(end)}.`,
      ),
      renderTextField("Class label", { name: "label", required: true, maxlength: 80 }, hint, classes),
      createElement(
        "fieldset",
        {},
        createElement("legend", {}, "Model to train"),
        createElement("div.actions", {}, TRAINING_MODES.map(renderModeOption)),
      ),
      createElement("div.pair", {}, Object.values(fields)),
      impactNotice,
    ],
    confirmLabel: "Train",
    async onSubmit(formData) {
      const { mode, existing: existingModel, source, method, name, label } = Object.fromEntries(formData);
      const target = {
        existing: { model: existingModel },
        fork: { model: name.trim(), from: source },
        new: { model: name.trim(), method },
      }[mode];
      // POST /update with an existing name would train that model instead of creating one.
      if (
        mode !== "existing" &&
        (await getJson("models")).models.some((model) => model.name === target.model)
      ) {
        throw new Error(
          `A model named ${target.model} exists. Enter another name, or choose “An existing model”.`,
        );
      }
      const recordings = [{ label: label.trim(), sensor: sensor.id, start, end }];
      const { job } = await sendRequest("POST", "update", { ...target, recordings });
      onJobStarted({ id: job, model: target.model, source: target.from });
    },
  });

  function updateFormState() {
    const { mode, existing: existingModel } = Object.fromEntries(new FormData(form));
    const visibleFieldNames = FIELD_NAMES_BY_MODE[mode];
    for (const [name, element] of Object.entries(fields)) element.hidden = !visibleFieldNames.includes(name);
    patchChildren(
      impactNotice,
      renderImpactNotice(mode, existingModel, countOtherSensors(existingModel, getUnpinnedSensors)),
    );
  }
  form.onchange = updateFormState;
  updateFormState();
}

function renderImpactNotice(mode, model, otherSensorCount) {
  if (mode === "fork")
    return renderNotice("info", "The copy retains the original's classes. No other sensor is affected.");
  if (mode === "new")
    return renderNotice(
      "info",
      "The model will have only this class. Train it on a healthy time range too before you rely on it.",
    );
  if (model === BUILTIN_MODEL) {
    return renderNotice(
      "warn",
      `This changes ${model} for ${formatCount(otherSensorCount, "other sensor")}, for new sensors, and for diagnosing files.`,
    );
  }
  return otherSensorCount
    ? renderNotice("warn", `This changes ${model} for ${formatCount(otherSensorCount, "other sensor")} too.`)
    : renderNotice("info", `No other sensor uses the active version of ${model}.`);
}

/** Derives a valid model name from the sensor `id` that is not in `existingNames`. */
function generateUniqueName(id, existingNames) {
  const stem = (id.match(/[\p{L}\p{N}_]+/gu) ?? ["model"]).join("-").slice(0, 70);
  let name = stem;
  for (let suffix = 2; existingNames.includes(name); suffix++) name = `${stem}-${suffix}`;
  return name;
}
