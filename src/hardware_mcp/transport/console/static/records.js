// What several pages show: actions, readings, lessons and a plan's check.

import { artifactAddress } from "./api.js";
import { h } from "./dom.js";
import { duration, exact, moment, number, pairs, reading } from "./format.js";
import { t } from "./language.js";
import { labTime } from "./live.js";
import { deviceLink, facts, folded, list, muted, notice, statusBadge, table, whole } from "./ui.js";

const ON_FAILURE = ["retry_on", "alternatives", "on_failure"];
const OLD_MS = 15_000;
const [OPEN_STEPS, LISTED_STEPS] = [12, 500];

export const artifactLink = ({ id, name }) => h("a", { href: artifactAddress(id), download: name }, name);

export const request = (record) => h("span", h("code.whole", record.action), " ", h("span.muted", pairs(record.args)));

export function outcome({ error, result, artifacts }) {
  const ids = new Set(artifacts?.map((each) => each.id));
  const summary = pairs(Object.fromEntries(Object.entries(result ?? {}).filter(([, value]) => !ids.has(value))));
  const text = error?.message ?? summary;
  const shown =
    text.length > (error ? 2000 : 140)
      ? h("details.quiet.small", h("summary", t("Details")), h("pre", text))
      : text && h("p.small", text);
  return [shown, artifacts?.map((each) => h("p.small", artifactLink(each)))];
}

export function actionTable(records) {
  const rows = records.map((each) => [
    h("span.time", moment(each.requested_at)),
    [request(each), each.reason && !each.run_id && h("p.small.muted", each.reason)],
    whole(each.agent),
    [statusBadge(each.status), outcome(each)],
  ]);
  return table([t("Time"), t("Action"), t("By"), t("Outcome")], rows);
}

/** Each reading's name, its text and, if it is old, its time. */
export const readingLines = (readings) =>
  Object.entries(readings).map(([name, each]) => [
    name,
    reading(each),
    each.value != null && labTime() - Date.parse(each.at) > OLD_MS && moment(each.at),
  ]);

export function readingList(lines) {
  const value = (text, at) => h("dd", at && h("small", t("at {time}", { time: at })), text);
  return h(
    "dl.readings",
    lines.map(([name, text, at]) => h("div", h("dt", name), value(text, at))),
  );
}

export const alarms = (device) =>
  device.alarms.map((each) => notice(each.fault ? "bad" : "warn", h("strong", each.code), " ", each.message));

export const notConfirmed = (device) =>
  device.not_confirmed && notice("bad", h("strong", t("Not confirmed safe")), " ", device.not_confirmed);

export const lessonParts = () => ({
  phenomenon: t("What was seen"),
  investigation: t("Investigation"),
  conclusion: t("Conclusion"),
  recommendation: t("Recommendation"),
  source: t("Source"),
});

export const lesson = (entry) => facts(Object.entries(lessonParts()).map(([key, name]) => [name, entry[key]]));

export function remarks(tone, found) {
  const where = (each) => each.step != null && h("strong", t("Step {n}", { n: each.step }), " · ");
  return found.map((each) => notice(tone, where(each), each.message, each.hint && h("p.small", each.hint)));
}

function consumption({ liquids_ul: liquids, solids_mg: solids, tips, wells, consumables }) {
  const amounts = (of, unit) => Object.entries(of ?? {}).map(([name, each]) => `${name} ${number(each)}${unit}`);
  const counts = [tips && t("{n} tips", { n: tips }), wells && t("{n} wells", { n: wells })];
  return [...amounts(liquids, " µL"), ...amounts(solids, " mg"), ...counts, ...amounts(consumables, " ×")]
    .filter(Boolean)
    .join(" · ");
}

function campaign({ settings, ...rest }) {
  const entries = [...Object.entries(settings), ...Object.entries(rest)].filter(([, value]) => value?.length !== 0);
  return [h("h3", t("Campaign")), facts(entries.map(([name, value]) => [name, h("code", exact(value))]))];
}

/** What a check, or a run's approval, says that a plan will do. */
export function forecast(plan) {
  const onFailure = (step) =>
    pairs(Object.fromEntries(Object.entries(step).filter(([key]) => ON_FAILURE.includes(key))));
  const line = (step) => [
    step.number,
    deviceLink(step.device),
    [
      step.name ? request({ action: step.name, args: step.args }) : step.summary,
      onFailure(step) && h("p.small.muted", onFailure(step)),
    ],
  ];
  const steps = folded(t("All {n} steps", { n: plan.steps.length }));
  // A plan may have many thousands, so they are only laid out for whoever asks.
  const layOut = () => steps.lastChild.append(table([t("Step"), t("Device"), t("Action")], plan.steps.map(line)));
  if (plan.steps.length > LISTED_STEPS) steps.addEventListener("toggle", layOut, { once: true });
  else layOut();
  steps.open = plan.steps.length <= OPEN_STEPS;
  return [
    facts([
      [t("Takes about"), duration(plan.duration_s)],
      [t("Uses"), consumption(plan.consumption ?? {})],
      [t("Needs approval for"), list((plan.approvals ?? []).map((each) => each.why.join(" ")))],
    ]),
    plan.campaign && campaign(plan.campaign),
    remarks("warn", plan.warnings),
    plan.steps.length ? steps : muted(t("It has no steps.")),
  ];
}
