// Numbers, times and addresses as text.

const NONE = "–";

export const number = (value, digits = 0) =>
  value?.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }) ?? NONE;
export const percent = (share, digits = 1) => (share == null ? NONE : `${number(share * 100, digits)}%`);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const part = (count, whole) => number(count) + (whole ? ` (${percent(count / whole, 2)})` : "");
export const moment = (iso) => `${iso.slice(0, 10)} ${iso.slice(11, 19)} UTC`;
export const clock = (milliseconds) => moment(new Date(milliseconds).toISOString()).slice(11);

// A path with a query, without the parameters that are empty.
export function address(path, parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => (value ?? "") !== ""));
  return query.size ? `${path}?${query}` : path;
}
