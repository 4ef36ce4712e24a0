// Sensor configuration: default capture metadata and assigned models.

import { getJson, encodePath, sendRequest } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { formatNumber } from "../core/format.js";
import {
  renderDefinitionList,
  joinWithCommas,
  renderModelLink,
  getModelName,
} from "../components/elements.js";
import {
  renderField,
  openFormDialog,
  renderSelect,
  renderTextField,
  showToast,
} from "../components/controls.js";
import {
  renderBearingField,
  formatBearing,
  renderRpmField,
  renderUnitField,
} from "../components/machine-fields.js";
import { BUILTIN_MODEL, getModelReferences } from "../components/model-usage.js";

const DEFAULT_SENSOR_CONFIG = {
  rpm: null,
  bearing: null,
  unit: null,
  models: [],
  machine_group: null,
  support: null,
};
const MACHINE_GROUP_LABELS = { 2: "Group 2 (15–300 kW)", 1: "Group 1 (over 300 kW)" };
const formatMachineType = (group, support) => `${MACHINE_GROUP_LABELS[group]}, ${support} support`;

/** PUT replaces the entire configuration, so the other fields are fetched first and sent back unchanged. */
export async function assignModels(id, updateReferences) {
  const sensor = await getJson(encodePath`sensors/${id}?history=0`);
  const config = Object.fromEntries(Object.keys(DEFAULT_SENSOR_CONFIG).map((name) => [name, sensor[name]]));
  await sendRequest("PUT", encodePath`sensors/${id}`, {
    ...config,
    models: updateReferences(getModelReferences(sensor)),
  });
}

export function renderSensorSettings(sensor) {
  const withPlaceholder = (text) => text || createElement("span.muted", {}, "from its captures");
  return renderDefinitionList([
    ["Running speed", withPlaceholder(sensor.rpm != null && formatNumber(sensor.rpm, "rpm"))],
    ["Bearing", withPlaceholder(formatBearing(sensor.bearing))],
    ["Unit", withPlaceholder(sensor.unit)],
    [
      "Machine",
      sensor.support
        ? formatMachineType(sensor.machine_group, sensor.support)
        : createElement("span.muted", {}, "not specified, so no ISO zone"),
    ],
    ["Models", joinWithCommas(getModelReferences(sensor).map(renderModelLink))],
  ]);
}

export async function openEditSensorDialog(sensor, onSuccess) {
  openFormDialog({
    title: "Sensor settings",
    content: await renderConfigFields(sensor),
    confirmLabel: "Save",
    async onSubmit(formData) {
      await sendRequest("PUT", encodePath`sensors/${sensor.id}`, parseSensorConfig(formData, sensor));
      showToast("Saved. The settings apply from the next capture.");
      onSuccess();
    },
  });
}

export async function openAddSensorDialog() {
  openFormDialog({
    title: "Add a sensor",
    content: [
      renderTextField(
        "Name",
        { name: "id", required: true, maxlength: 80 },
        "Must match the sensor field of its captures.",
      ),
      await renderConfigFields(DEFAULT_SENSOR_CONFIG),
    ],
    confirmLabel: "Add",
    async onSubmit(formData) {
      const id = formData.get("id").trim();
      // An empty id, a dot segment or a slash changes the URL path, so the service cannot validate it.
      if (/^\.{0,2}$|\//.test(id)) throw new Error("Enter a name without a slash, other than “.” or “..”.");
      if ((await getJson("sensors")).sensors.some((sensor) => sensor.id === id)) {
        throw new Error("A sensor with that name already exists. Change its settings on its own page.");
      }
      await sendRequest("PUT", encodePath`sensors/${id}`, parseSensorConfig(formData, DEFAULT_SENSOR_CONFIG));
      location.hash = encodePath`#/sensors/${id}`;
    },
  });
}

async function renderConfigFields(sensor) {
  const { models } = await getJson("models");
  const machineOptions = [2, 1].flatMap((group) =>
    ["rigid", "flexible"].map((support) => [`${group} ${support}`, formatMachineType(group, support)]),
  );
  const machineSelect = renderSelect(
    { name: "machine" },
    [["", "Not specified"], ...machineOptions],
    `${sensor.machine_group} ${sensor.support}`,
  );
  return [
    createElement("div.pair", {}, renderRpmField(sensor.rpm), renderUnitField(sensor.unit)),
    renderBearingField(sensor.bearing),
    renderField(
      "Machine group and support",
      machineSelect,
      "Together with the unit, this determines the ISO 20816-3 zone.",
    ),
    createElement(
      "fieldset",
      {},
      createElement("legend", {}, "Assigned models"),
      createElement(
        "div.options",
        {},
        models.map((model) => renderModelOption(model, getModelReferences(sensor))),
      ),
      createElement(
        "small",
        {},
        `Changes apply from the next capture. If none is selected, ${BUILTIN_MODEL} is used.`,
      ),
    ),
  ];
}

function renderModelOption({ name, version, versions }, assignedReferences) {
  const reference = assignedReferences.find((candidate) => getModelName(candidate) === name);
  const pinOptions = versions.map((pinnedVersion) => [
    `${name}@${pinnedVersion}`,
    `Pin version ${pinnedVersion}`,
  ]);
  return createElement(
    "div",
    {},
    createElement(
      "label.choice",
      {},
      createElement("input", { type: "checkbox", name: "model", value: name, checked: reference != null }),
      createElement("span.name", {}, name),
    ),
    renderSelect(
      { name: `version ${name}`, "aria-label": `Version of ${name}` },
      [[name, `Active version (${version})`], ...pinOptions],
      reference,
    ),
  );
}

function parseSensorConfig(formData, sensor) {
  const [group, support] = formData.get("machine").split(" ");
  const bearing = formData.get("bearing").trim();
  return {
    rpm: formData.get("rpm") === "" ? null : Number(formData.get("rpm")),
    bearing: bearing === formatBearing(sensor.bearing) ? sensor.bearing : bearing || null,
    unit: formData.get("unit") || null,
    models: formData.getAll("model").map((name) => formData.get(`version ${name}`)),
    machine_group: Number(group) || null,
    support: support ?? null,
  };
}
