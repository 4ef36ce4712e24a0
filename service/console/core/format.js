// Display formatting for numbers, timestamps and enum values.

const MISSING_VALUE = "–";

const SIGNIFICANT_DIGITS_FORMAT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const INTEGER_FORMAT = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TIME_OPTIONS = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const TIME_FORMAT = new Intl.DateTimeFormat(undefined, TIME_OPTIONS);
const MONTH_DAY_TIME_FORMAT = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  ...TIME_OPTIONS,
});
const FULL_DATE_TIME_FORMAT = new Intl.DateTimeFormat(undefined, {
  year: "numeric",
  month: "short",
  day: "numeric",
  ...TIME_OPTIONS,
});

export function formatNumber(value, unit) {
  if (value == null) return MISSING_VALUE;
  const magnitude = Math.abs(value);
  const useExponential = magnitude >= 1e7 || (magnitude > 0 && magnitude < 1e-4);
  const digits = useExponential
    ? value.toExponential(1)
    : (magnitude >= 1000 ? INTEGER_FORMAT : SIGNIFICANT_DIGITS_FORMAT).format(value);
  return unit ? `${digits} ${unit}` : digits;
}

/** Returns "0%" and "100%" only when `fraction` is exactly 0 or 1. */
export function formatPercent(fraction) {
  if (fraction == null) return MISSING_VALUE;
  const roundedPercent = Math.round(100 * fraction);
  if (roundedPercent === 100 && fraction < 1) return ">99%";
  if (roundedPercent === 0 && fraction > 0) return "<1%";
  return `${roundedPercent}%`;
}

export function formatCount(count, noun) {
  return `${INTEGER_FORMAT.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatBytes(byteCount) {
  return byteCount >= 1e6 ? formatNumber(byteCount / 1e6, "MB") : formatNumber(byteCount / 1e3, "kB");
}

/** Formats `unixSeconds` in the local time zone, omitting the date if it is today. */
export function formatTimestamp(unixSeconds) {
  if (unixSeconds == null) return MISSING_VALUE;
  const [date, now] = [new Date(1000 * unixSeconds), new Date()];
  if (date.toDateString() === now.toDateString()) return TIME_FORMAT.format(date);
  const isThisYear = date.getFullYear() === now.getFullYear();
  return (isThisYear ? MONTH_DAY_TIME_FORMAT : FULL_DATE_TIME_FORMAT).format(date);
}

/** Formats an API enum value such as `ski_slope`. Not for user-defined labels, which are shown verbatim. */
export function formatEnumValue(value) {
  return value[0].toUpperCase() + value.slice(1).replaceAll("_", " ");
}
