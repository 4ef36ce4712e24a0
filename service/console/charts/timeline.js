// Maps a sensor's captures to positions on the time axis.

// An interval longer than this multiple of the median capture interval is drawn as a gap.
const GAP_THRESHOLD_INTERVALS = 5;

export class Timeline {
  /** `points` is a sensor's history: non-empty, in ascending timestamp order. */
  constructor(points) {
    this.points = points;
    this.timestamps = points.map((point) => point.timestamp);
    const intervals = this.timestamps.slice(1).map((timestamp, index) => timestamp - this.timestamps[index]);
    this.interval = intervals.sort((a, b) => a - b)[intervals.length >> 1] ?? 1;
    this.start = this.timestamps[0] - this.interval / 2;
    this.end = this.timestamps.at(-1) + this.interval / 2;
  }

  hasGapAfter(index) {
    return !(this.timestamps[index + 1] - this.timestamps[index] <= GAP_THRESHOLD_INTERVALS * this.interval);
  }

  /** The time range of captures `firstIndex` to `lastIndex`, extended halfway to the adjacent captures. */
  getTimeRange(firstIndex, lastIndex) {
    const { timestamps, interval } = this;
    return [
      this.hasGapAfter(firstIndex - 1)
        ? timestamps[firstIndex] - interval / 2
        : (timestamps[firstIndex - 1] + timestamps[firstIndex]) / 2,
      this.hasGapAfter(lastIndex)
        ? timestamps[lastIndex] + interval / 2
        : (timestamps[lastIndex] + timestamps[lastIndex + 1]) / 2,
    ];
  }

  /** Converts a time range to the CSS `left` and `width` of an overlay on the plot area. */
  getPositionStyle([startTimestamp, endTimestamp]) {
    const toPercent = (timestamp) => (100 * (timestamp - this.start)) / (this.end - this.start);
    return {
      left: `${toPercent(startTimestamp).toFixed(3)}%`,
      width: `${(toPercent(endTimestamp) - toPercent(startTimestamp)).toFixed(3)}%`,
    };
  }

  findNearestIndex(timestamp) {
    const { timestamps } = this;
    const nextIndex = timestamps.findIndex((candidate) => candidate >= timestamp);
    if (nextIndex < 0) return timestamps.length - 1;
    return nextIndex > 0 && timestamp - timestamps[nextIndex - 1] < timestamps[nextIndex] - timestamp
      ? nextIndex - 1
      : nextIndex;
  }

  /** Returns contiguous runs of equal values as {value, firstIndex, lastIndex}, omitting null values. */
  findRuns(getValue) {
    const runs = [];
    this.points.forEach((point, index) => {
      const [value, run] = [getValue(point), runs.at(-1)];
      if (run && run.value === value && !this.hasGapAfter(index - 1)) run.lastIndex = index;
      else runs.push({ value, firstIndex: index, lastIndex: index });
    });
    return runs.filter((run) => run.value != null);
  }
}
