// Table of a sensor's alarm events, newest first.

import { createElement } from "../core/dom.js";
import { formatTimestamp } from "../core/format.js";
import { renderTableRow, renderTable, renderTag } from "../components/elements.js";
import { renderLevelBadge } from "../components/status.js";

export function renderEventTable(events) {
  if (!events.length) return createElement("p.muted", {}, "This sensor has no alarm events.");
  const rows = events.map(({ timestamp, event, level, reason }) => {
    const cells = {
      level: [renderLevelBadge(level), reason ?? "Back to normal."],
      acknowledged: [renderTag("Acknowledged"), `Acknowledged at level ${level}.`],
      reset: [renderTag("Bearing replaced"), "The alarm and the baseline were cleared."],
    }[event];
    return renderTableRow(
      `${event} ${level} ${timestamp}`,
      createElement("time", {}, formatTimestamp(timestamp)),
      ...cells,
    );
  });
  return renderTable("Alarm events", ["Time", "Event", "Reason"], rows.reverse());
}
