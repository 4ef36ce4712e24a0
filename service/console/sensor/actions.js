// Sensor actions: acknowledge, reset and delete.

import { encodePath, sendRequest } from "../core/api.js";
import { renderButton, openConfirmDialog, showToast } from "../components/controls.js";
import { needsAcknowledgment } from "../components/status.js";

export function renderAlarmActions(sensor, reload) {
  const postAction = async (action, message) => {
    await sendRequest("POST", encodePath`sensors/${sensor.id}/${action}`);
    showToast(message);
    await reload();
  };
  const acknowledgeAlarm = () =>
    postAction("acknowledge", "Acknowledged. An escalation will need a new acknowledgment.");
  const openResetDialog = () =>
    openConfirmDialog(
      "Was the bearing replaced?",
      "This clears the alarm and the baseline. A new baseline is measured from the next captures, so do this only when the machine is healthy. The history is retained.",
      "Reset the sensor",
      () => postAction("reset", "The alarm is cleared, and a new baseline is being measured."),
    );
  return [
    needsAcknowledgment(sensor) && renderButton("Acknowledge", acknowledgeAlarm, { variant: "primary" }),
    sensor.latest && renderButton("Bearing replaced", openResetDialog),
  ];
}

export function renderDeleteButton(id) {
  async function deleteSensor() {
    await sendRequest("DELETE", encodePath`sensors/${id}`);
    showToast(`${id} was deleted.`);
    location.hash = "#/";
  }
  const message =
    "Its settings, alarm, history and buffered captures are permanently deleted. Another capture recreates it as a new sensor.";
  const confirmDeletion = () =>
    openConfirmDialog(`Delete ${id}?`, message, "Delete the sensor", deleteSensor);
  return renderButton("Delete", confirmDeletion, { variant: "destructive" });
}
