// One card for each kind of thing that waits for a person.

import { call } from "../api.js";
import { h } from "../dom.js";
import { exact, moment, plain, range, unit, withUnit } from "../format.js";
import { t } from "../language.js";
import { isOperator, mayOperate } from "../live.js";
import { artifactLink, forecast, lesson, lessonParts, outcome, request } from "../records.js";
import { resetChoice, stopButton } from "../stop.js";
import {
  badge,
  deviceLink,
  facts,
  field,
  folded,
  form,
  input,
  list,
  muted,
  notice,
  row,
  runLink,
  simulatedBadge,
  statusBadge,
  table,
  toast,
  typed,
  valueInput,
} from "../ui.js";

const kinds = () => ({
  approval: ["warn", t("Approval"), approval],
  unknown: ["bad", t("Outcome unknown"), unknown],
  instruction: ["busy", t("Manual step"), instruction],
  lesson: ["busy", t("Proposed lesson"), proposal],
  stop: ["bad", t("Stop"), stop],
  alarm: ["bad", t("Alarm"), fault],
  interlock: ["bad", t("Interlock"), fault],
  device_lost: ["bad", t("Connection lost"), other],
  halt_pending: ["bad", t("Not confirmed safe"), haltPending],
  journal_damaged: ["bad", t("Journal damaged"), (item) => [item.message]],
  left_on: ["warn", t("Left on"), leftOn],
  long_lease: ["idle", t("Long lease"), other],
  run_paused: ["warn", t("Run paused"), other],
  run_stalled: ["warn", t("Run stalled"), other],
});

export function itemCard(item) {
  const [tone, name, draw] = kinds()[item.kind] ?? ["warn", plain(item.kind), other];
  const [title, ...body] = draw(item);
  const simulated = (item.approval ?? item.record ?? item.instruction)?.simulated;
  return h(
    `article.card.toned.inbox-item.${tone}`,
    row(badge(tone, name), simulated && simulatedBadge()),
    h("h2", title),
    body,
  );
}

/** Buttons, for an operator only. Each of `choices` is a label, an operation, its parameters, and what to say after. */
function decide(fields, ...choices) {
  if (!isOperator()) return muted(t("Only an operator can decide this."));
  const action = ([label, operation, params, done, kind]) => [
    label,
    () => call(operation, params()).then(() => toast(done)),
    kind,
  ];
  return form(fields, choices.map(action));
}

const actionOn = ({ action, device }) => [h("code", action), " · ", deviceLink(device)];
const reasonGiven = (reason) => [t("Reason given"), reason ? h("q", reason) : h("span.muted", t("None"))];

function values({ args, units = {}, limits = {} }) {
  const line = ([name, value]) => [
    h("code", name),
    h("strong.exact", withUnit(exact(value), units[name])),
    range(limits[name], units[name]) || "–",
  ];
  return (
    Object.keys(args).length > 0 &&
    table([t("Parameter"), t("Value"), t("Hard limits")], Object.entries(args).map(line))
  );
}

function approval({ approval: asked }) {
  const [id, isRun] = [asked.action_id ?? asked.run_id, asked.action_id == null];
  const reason = input({ maxlength: 2000 });
  // The steps of a replacement are numbered on from those that the run has had.
  const runTitle = isRun && asked.steps[0]?.number > 1 ? t("Replace the remaining steps") : t("Start a run");
  return [
    isRun ? [runTitle, " · ", runLink(id)] : actionOn(asked),
    facts([
      [t("Asked by"), asked.agent],
      reasonGiven(asked.reason),
      [t("Experiment"), isRun && asked.args.experiment_id],
      [t("Devices"), isRun && asked.device],
      [t("Why it needs you"), asked.why.length === 1 ? asked.why[0] : list(asked.why)],
      [t("Side effects"), asked.side_effects],
      [t("Undoing"), asked.reversible ? badge("good", t("Can be undone")) : badge("bad", t("Cannot be undone"))],
      [
        t("Files"),
        list((asked.files ?? []).map((each) => [artifactLink(each), ` · ${each.size} B · `, h("code", each.id)])),
      ],
      [t("Expires"), moment(asked.expires_at)],
    ]),
    isRun ? forecast(asked) : values(asked),
    decide(
      [field(t("Your reason, if you deny it"), reason)],
      [t("Approve"), "approve", () => ({ id, digest: asked.digest }), t("Approved."), "primary"],
      [t("Deny"), "deny", () => ({ id, reason: typed(reason) }), t("Denied.")],
    ),
  ];
}

function unknown({ record }) {
  const note = input({ maxlength: 2000 });
  const found = (label, outcome) => [
    label,
    "resolve",
    () => ({ action_id: record.action_id, outcome, note: typed(note) }),
    t("Resolved."),
  ];
  return [
    actionOn(record),
    h("p", t("It was sent, and nobody knows whether it was done. Look at the instrument, then say what you found.")),
    facts([
      [t("Request"), request(record)],
      [t("Asked by"), record.agent],
      reasonGiven(record.reason),
      [t("Time"), moment(record.requested_at)],
      [t("What happened"), record.error?.message],
      [t("Run"), record.run_id && runLink(record.run_id)],
    ]),
    decide(
      [field(t("Note"), note)],
      found(t("It was done"), "done"),
      found(t("It was not done"), "not-done"),
      found(t("It was partly done"), "partial"),
    ),
  ];
}

function instruction(item) {
  const given = item.instruction;
  if (!given) return other(item);
  const note = input({ maxlength: 2000 });
  const inputs = given.readings.map((spec) => [spec, valueInput(spec)]);
  const label = (spec) => (spec.unit ? `${spec.name} (${unit(spec.unit)})` : spec.name);
  const readings = () => Object.fromEntries(inputs.map(([spec, control]) => [spec.name, control.value]));
  return [
    actionOn(given),
    h("p.instruction", given.text),
    facts([
      [t("Asked by"), given.agent],
      reasonGiven(given.reason),
      [t("Run"), given.run_id && runLink(given.run_id)],
      [t("Expires"), moment(given.expires_at)],
    ]),
    decide(
      [
        ...inputs.map(([spec, control]) =>
          field(label(spec), control, [spec.description, range(spec, spec.unit)].join(" ").trim()),
        ),
        field(t("Note"), note),
      ],
      [
        t("I have done it"),
        "instruction_confirm",
        () => ({ id: given.id, readings: readings(), note: typed(note) }),
        t("Confirmed."),
        "primary",
      ],
      [t("I did none of it"), "instruction_decline", () => ({ id: given.id, reason: typed(note) }), t("Declined.")],
    ),
  ];
}

const cited = (record) =>
  h(
    "div",
    h(".row.spread", request(record), statusBadge(record.status)),
    h("p.small.muted", [moment(record.requested_at), record.agent, record.reason].filter(Boolean).join(" · ")),
    outcome(record),
  );

function proposal({ proposal: entry, evidence }) {
  const editors = Object.entries({ title: t("Title"), ...lessonParts() }).map(([key, name]) => {
    const control = h("textarea", { rows: 2 });
    control.value = entry[key];
    return [key, name, control];
  });
  const edits = () => Object.fromEntries(editors.map(([key, , control]) => [key, control.value]));
  const [reason, records] = [input({ maxlength: 2000 }), evidence.filter(Boolean)];
  const about = [
    [t("Device"), deviceLink(entry.device)],
    [t("Proposed by"), entry.proposed_by],
    [t("Concerns"), entry.concerns],
    [t("Replaces"), entry.replaces],
    [t("Retires"), entry.retires],
  ];
  return [
    entry.title,
    h(
      ".columns",
      h(".stack", facts(about), lesson(entry)),
      h(
        ".stack.evidence",
        h("h3", t("Evidence")),
        records.length ? records.map(cited) : muted(t("It cites no action.")),
      ),
    ),
    entry.similar.length > 0 &&
      notice(
        "warn",
        t("It is much like: {titles}", {
          titles: entry.similar.map((each) => each.title ?? each.proposal_id).join("; "),
        }),
      ),
    isOperator() &&
      folded(
        t("Edit before confirming"),
        editors.map(([, name, control]) => field(name, control)),
      ),
    decide(
      [field(t("Your reason, if you reject it"), reason)],
      [
        t("Confirm lesson"),
        "experience_confirm",
        () => ({ id: entry.id, ...edits() }),
        t("Confirmed. Agents now read it with the device."),
        "primary",
      ],
      [t("Reject"), "experience_reject", () => ({ id: entry.id, reason: typed(reason) }), t("Rejected.")],
    ),
  ];
}

/** A device is listed once for each stop that stands on it. A reset lifts only the stops that were shown. */
function stop({ devices }) {
  const groups = new Map();
  for (const each of devices) groups.set(each.id, [...(groups.get(each.id) ?? []), each]);
  const distinct = (some) => [...new Set(some.map((each) => each.device))];
  const names = (some) =>
    h(
      ".row",
      distinct(some).map((each) => deviceLink(each)),
    );
  const doubtful = devices.filter((each) => !each.confirmed);
  const count = distinct(devices).length;
  const done = t("Reset. Nothing was restarted.");
  const lift = (label, latches, kind) => [label, "reset", () => ({ latches }), done, kind];
  return [
    count === 1 ? t("1 device is stopped") : t("{n} devices are stopped", { n: count }),
    doubtful.length > 0 && notice("bad", h("strong", t("Not confirmed")), names(doubtful)),
    [...groups.values()].map((group) => [
      facts([
        [t("Stopped by"), `${group[0].by} · ${moment(group[0].at)}`],
        reasonGiven(group[0].reason),
        [t("Devices"), names(group)],
      ]),
      groups.size > 1 && isOperator() && decide([], lift(t("Lift this stop"), [group[0].id])),
    ]),
    count > 1 && isOperator() && muted(t("This lifts every stop shown here. To reset one device, open its page.")),
    decide([], lift(devices.length === 1 ? t("Reset") : t("Reset all"), [...groups.keys()], "primary")),
  ];
}

const latched = (kind) => (item) => [
  ...other(item),
  isOperator()
    ? form([], [resetChoice(item.device, { id: item.latch, kind })])
    : muted(t("Only an operator can decide this.")),
];
const [fault, haltPending] = [latched("alarm"), latched("halt")];

const leftOn = (item) => [...other(item), mayOperate() && row(stopButton(item.device))];

const other = (item) => [item.run_id ? runLink(item.run_id) : deviceLink(item.device), h("p", item.message)];

/** The lab's files, where they differ from the policy in force. */
export function policyCard({ digest, changes }, onApplied) {
  const line = (each) => [
    [each.device ?? t("Lab"), " · ", h("code", each.what), " ", each.loosens && badge("bad", t("Loosens"))],
    each.before != null ? h("del", each.before) : "–",
    each.after != null ? h("ins", each.after) : "–",
  ];
  async function apply() {
    try {
      await call("apply", { digest }, 300);
      toast(t("Applied."));
    } finally {
      onApplied();
    }
  }
  return h(
    "article.card.toned.inbox-item.warn",
    row(badge("warn", t("Policy change"))),
    h("h2", t("The lab's files differ from the policy in force")),
    table([t("Setting"), t("In force"), t("In the files")], changes.map(line)),
    form([], [[t("Apply these changes"), apply, "primary"]]),
  );
}
