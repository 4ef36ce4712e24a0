// Machine metadata fields, shared by the sensor settings and the diagnose form.

import { CHOICES } from "../core/choices.js";
import { renderField, renderSelect, renderTextField } from "./controls.js";

export const NON_NEGATIVE_INPUT_ATTRIBUTES = { type: "number", min: 0, step: "any" };

/** Formats `bearing` in the text syntax that the service parses. */
export function formatBearing(bearing) {
  if (typeof bearing === "string") return bearing;
  return Object.entries(bearing ?? {})
    .map((pair) => pair.join("="))
    .join(", ");
}

export function renderRpmField(value) {
  return renderTextField("Running speed (rpm)", { name: "rpm", value, ...NON_NEGATIVE_INPUT_ATTRIBUTES });
}

export function renderBearingField(value) {
  const hint =
    "For example 6205; or bpfi=5.415, bpfo=3.585; or elements=9, element_diameter=7.94, pitch_diameter=39.04";
  return renderTextField("Bearing", { name: "bearing", value: formatBearing(value) }, hint, CHOICES.bearings);
}

export function renderUnitField(value) {
  const units = [...new Set([...CHOICES.units, value].filter(Boolean))].map((unit) => [unit, unit]);
  return renderField("Unit", renderSelect({ name: "unit" }, [["", "Not specified"], ...units], value));
}
