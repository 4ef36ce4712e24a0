// Model-to-sensor assignments.

import { getModelName } from "./elements.js";

export const BUILTIN_MODEL = "fault";

/** Returns the model references of `sensor`, such as `pump` and `pump@3`. */
export const getModelReferences = (sensor) => (sensor.models.length ? sensor.models : [BUILTIN_MODEL]);

export const getAssignedSensors = (name, sensors) =>
  sensors.filter((sensor) =>
    getModelReferences(sensor).some((reference) => getModelName(reference) === name),
  );

/** Returns the sensors that use the active version of model `name` instead of a pinned version. */
export const getUnpinnedSensors = (name, sensors) =>
  sensors.filter((sensor) => getModelReferences(sensor).includes(name));
