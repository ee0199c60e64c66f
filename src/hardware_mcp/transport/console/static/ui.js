// The parts that pages are made of.

import { Refusal, Unreachable } from "./api.js";
import { fill, h, svg } from "./dom.js";
import { plain } from "./format.js";
import { t } from "./language.js";
import { refresh } from "./live.js";

const statuses = () => ({
  READY: ["good", t("Ready")],
  FINISHED: ["good", t("Finished")],
  EXECUTING: ["busy", t("Working")],
  PAUSED: ["warn", t("Needs attention")],
  FAILED: ["bad", t("Fault")],
  STOPPED: ["bad", t("Stopped")],
  OFFLINE: ["idle", t("Offline")],
  succeeded: ["good", t("Succeeded")],
  accepted: ["good", t("Would be accepted")],
  running: ["busy", t("Running")],
  awaiting_approval: ["warn", t("Awaiting approval")],
  paused: ["warn", t("Paused")],
  unknown: ["warn", t("Outcome unknown")],
  failed: ["bad", t("Failed")],
  refused: ["bad", t("Refused")],
  cancelled: ["idle", t("Cancelled")],
  pending: ["idle", t("To do")],
  skipped: ["idle", t("Skipped")],
  replaced: ["idle", t("Replaced")],
});

/** A state's or status's tone and its wording. */
export const status = (name) => statuses()[name] ?? ["idle", plain(name)];
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const statusBadge = (name) => badge(...status(name));
export const simulatedBadge = () => h("span.badge.simulated", t("Simulated"));

export const address = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
export const runLink = (id) => h("a", { href: address("run", id) }, id);
export function deviceLink(name) {
  const isDevice = name && name !== "lab" && !name.endsWith("@sim") && !name.includes(", ");
  return isDevice ? h("a.name", { href: address("device", name) }, name) : name;
}

export const icon = (d) => svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d }));
export const whole = (text) => text && h("span.whole", text);
export const muted = (...text) => h("p.muted", text);
export const empty = (text) => h("p.empty", text);
export const notice = (tone, ...text) => h(`.notice.${tone}`, text);
export const row = (...parts) => h(".row", parts);
export const heading = (title, ...beside) => h(".heading", h("h1", { tabindex: -1 }, title), beside);
export const card = (title, ...body) => h("section.card", h("h2", title), body);
export const folded = (title, ...body) => h("details", h("summary", title), h(".stack", body));
export const list = (lines) =>
  lines.length > 0 &&
  h(
    "ul",
    lines.map((line) => h("li", line)),
  );

/** Behind a gateway, the benches that have no part in an answer. */
export const unreached = (benches = []) =>
  benches.map((each) =>
    notice("warn", h("strong", t("The bench {bench} is missing from this page.", each)), " ", each.message),
  );

export function problem(error) {
  if (!(error instanceof Refusal || error instanceof Unreachable || error.code)) reportError(error);
  return h(".notice.bad", { role: "alert" }, h("strong", error.message), error.hint && h("p", error.hint));
}

/** Pairs of a term and its value. Those without a value are left out. */
export function facts(entries) {
  const given = entries.filter(([, value]) => value != null && value !== "" && value !== false);
  return h(
    "dl.facts",
    given.map(([term, value]) => h("div", h("dt", term), h("dd", value))),
  );
}

/** On a phone each row becomes a block, with its columns' names beside the cells. */
export function table(columns, rows) {
  const cell = (content, index) =>
    h("td", { "data-label": columns[index] }, content != null && content !== "" && h("div", content));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      rows.map((cells) => h("tr", cells.map(cell))),
    ),
  );
}

export const field = (label, input, help) => h("label.field", h("span", label), input, help && h("small", help));
export const input = (attributes = {}) => h("input", { autocomplete: "off", ...attributes });
export const tick = (label, box) => h("label.tick", box, label);

/** `options` are pairs of a value and its wording. */
export const select = (options, chosen, attributes = {}) =>
  h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );

export const button = (label, onclick, kind = "plain") => h(`button.${kind}`, { type: "button", onclick }, label);

export function pager(page, more, turn) {
  if (page === 1 && !more) return null;
  return h(
    ".row.pager",
    page > 1 && button(t("Previous"), () => turn(page - 1)),
    h("span.muted", t("Page {n}", { n: page })),
    more && button(t("Next"), () => turn(page + 1)),
  );
}

const SETTLE_MS = 500;
const resting = new WeakMap();
let actedAt = 0;

/** Keeps the buttons in `node` from acting until `work` is done, and for a moment at least. */
export async function rest(node, work) {
  const buttons = [...node.querySelectorAll("button.acts")];
  const count = (step) =>
    buttons.forEach((each) => {
      resting.set(each, (resting.get(each) ?? 0) + step);
      each.setAttribute("aria-disabled", resting.get(each) > 0);
    });
  count(1);
  await Promise.allSettled([work, new Promise((done) => setTimeout(done, SETTLE_MS))]);
  count(-1);
}

/**
 * Fields, and buttons that change something: `[label, work, kind]`. What `work` gives or throws is shown below.
 * A double click acts once, also if its second half lands on a button that has just moved under the pointer.
 */
export function form(fields, actions, { enterActs = false } = {}) {
  const said = h(".said", { "aria-live": "polite" });
  const node = h("form.form", { onsubmit: (event) => event.preventDefault() });

  async function carryOut(work) {
    fill(said);
    try {
      fill(said, await work());
    } catch (error) {
      fill(said, problem(error));
    }
    refresh();
  }

  const buttons = actions.filter(Boolean).map(([label, work, kind = "plain"], index) => {
    function onclick(event) {
      event.preventDefault();
      if (event.detail > 1 || resting.get(event.currentTarget) > 0) return;
      if (index === 0 && !node.reportValidity()) return;
      actedAt = Date.now();
      rest(node, carryOut(work));
    }
    return h(`button.acts.${kind}`, { type: enterActs && index === 0 ? "submit" : "button", onclick }, label);
  });
  fill(node, fields.some(Boolean) && h(".fields", fields), h(".row.buttons", buttons), said);
  // A phone does not count taps, and the second of two may find Resume where Pause was.
  if (Date.now() - actedAt < SETTLE_MS) rest(node);
  return node;
}

/** What was typed, or undefined, which leaves the parameter out. */
export const typed = (control) => control.value.trim() || undefined;

/** An input for a declared value. The daemon converts its text, so "0.2 mL" works as it does everywhere. */
export function valueInput(spec, required = true) {
  const options = spec.limits?.allowed ?? spec.enum;
  const choose = (pairs) => select([["", ""], ...pairs], "", { required });
  if (spec.type === "boolean")
    return choose([
      ["true", t("Yes")],
      ["false", t("No")],
    ]);
  if (options) return choose(options.map((each) => [String(each), String(each)]));
  return input({ required, type: spec.type === "file" ? "file" : "text", placeholder: spec.default?.toString() });
}

export function toast(text) {
  const node = h(".toast", text);
  fill(document.querySelector(".toasts"), node);
  setTimeout(() => node.remove(), 5000);
}
