// Values, units and times as people read them.

import { locale, t } from "./language.js";

const UNITS = new Map(
  Object.entries({ degC: "°C", degF: "°F", um: "µm", uL: "µL", ul: "µL", us: "µs", percent: "%", deg: "°" }),
);

export const unit = (name) => UNITS.get(name) ?? name ?? "";
export const withUnit = (text, name) => (name ? `${text}\u00a0${unit(name)}` : String(text));
export const number = (value, digits = 6) => (value == null ? "–" : String(Number(value.toPrecision(digits))));
export const plain = (name) => name.replaceAll("_", " ");

/** Never rounded or translated. Text is quoted where its ends or its line breaks would not show. */
export function exact(value) {
  if (typeof value === "string" && value && value === value.trim() && !/[\0-\x1f]/.test(value)) return value;
  return JSON.stringify(value);
}

export const pairs = (values) =>
  Object.entries(values ?? {})
    .map(([name, value]) => `${name}=${exact(value)}`)
    .join(", ");

export function reading({ value, unit: name }) {
  if (value == null || value === "") return "–";
  if (typeof value === "boolean") return value ? t("Yes") : t("No");
  return withUnit(typeof value === "number" ? number(value, 9) : exact(value), name);
}

export function range(limit, name) {
  if (limit?.allowed) return limit.allowed.map(exact).join(", ");
  if (limit?.min != null && limit.max != null) return withUnit(t("{min} to {max}", limit), name);
  if (limit?.max != null) return withUnit(`≤ ${limit.max}`, name);
  return limit?.min != null ? withUnit(`≥ ${limit.min}`, name) : "";
}

export const timeOfDay = (at) => new Date(at).toLocaleTimeString(locale(), { hourCycle: "h23" });

export function moment(at) {
  if (!at) return "–";
  const date = new Date(at);
  if (date.toDateString() === new Date().toDateString()) return timeOfDay(date);
  return `${date.toLocaleDateString(locale(), { dateStyle: "medium" })} ${timeOfDay(date)}`;
}

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 90) return t("{n} s", { n: seconds < 10 ? seconds.toFixed(1) : Math.round(seconds) });
  return seconds < 5400
    ? t("{n} min", { n: Math.round(seconds / 60) })
    : t("{n} h", { n: (seconds / 3600).toFixed(1) });
}
