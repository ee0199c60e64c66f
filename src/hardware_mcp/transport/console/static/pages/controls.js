// A device's controls, made from what `describe` says that it can do.

import { call, newId, Refusal, upload } from "../api.js";
import { fill, h, redraw } from "../dom.js";
import { range, unit } from "../format.js";
import { t } from "../language.js";
import { isOperator, lab } from "../live.js";
import { outcome } from "../records.js";
import {
  badge,
  field,
  folded,
  form,
  muted,
  notice,
  problem,
  row,
  status,
  statusBadge,
  typed,
  valueInput,
} from "../ui.js";

const HOLD_S = 1800;
const UNDER_WAY = ["running", "awaiting_approval"];

function help(spec) {
  const [hard, soft] = [spec.limits?.allowed ? "" : range(spec.limits, spec.unit), range(spec.soft_limits, spec.unit)];
  const limits = [hard && t("Limits: {range}", { range: hard }), soft && t("Soft limits: {range}", { range: soft })];
  return [...limits, spec.description].filter(Boolean).join(" · ");
}

const label = (name, spec) => (spec.unit ? `${name} (${unit(spec.unit)})` : name);

/** Sends a request and follows its record. Until an answer has come, pressing again repeats the same id, so it acts once. */
function sender(operation) {
  const node = h("div", { "aria-live": "polite" });
  let [id, latest] = [newId("console"), null];

  async function follow(record) {
    latest = record.action_id;
    while (latest === record.action_id && node.isConnected) {
      redraw(node, [record.action_id, record.status], () => show(record));
      if (!UNDER_WAY.includes(record.status)) return;
      await new Promise((done) => setTimeout(done, 700));
      // That the question was refused does not mean that the action was.
      record = await call("wait", { action_id: record.action_id, wait_s: 0 }).catch((error) => error.record ?? record);
    }
  }

  function show(record) {
    if (record.error) return [row(statusBadge(record.status)), problem(record.error)];
    const cancel = () => call("cancel", { action_id: record.action_id }).then((answer) => outcome(answer));
    const parts = [
      statusBadge(record.status),
      outcome(record),
      UNDER_WAY.includes(record.status) && form([], [[t("Cancel"), cancel]]),
    ];
    return notice(status(record.status)[0], parts);
  }

  node.send = async (params) => {
    try {
      const record = await call(operation, { ...params, action_id: params.dry_run ? newId("check") : id, wait_s: 1 });
      if (!params.dry_run) id = newId("console");
      follow(record);
    } catch (error) {
      if (error instanceof Refusal && !params.dry_run) id = newId("console");
      latest = null;
      redraw(node, null, () => null);
      throw error;
    }
  };
  return node;
}

function setting(device, name, spec) {
  const [control, said] = [valueInput(spec), sender("set")];
  const set = () => said.send({ device, name, value: control.value });
  const fields = [field(label(name, spec), control, [help(spec), spec.side_effects].filter(Boolean).join(" "))];
  return h(
    ".setting",
    { role: "group", "aria-label": name },
    form(fields, [[t("Set"), set]], { enterActs: true }),
    said,
  );
}

function action(device, name, spec) {
  const required = (each) => !each.optional && each.default == null;
  const inputs = Object.entries(spec.parameters).map(([key, each]) => [key, each, valueInput(each, required(each))]);
  const said = sender("invoke");

  async function send(dryRun) {
    const args = {};
    for (const [key, each, control] of inputs) {
      if (each.type === "file") args[key] = control.files[0] && (await upload(control.files[0])).id;
      else args[key] = each.type === "string" ? control.value || undefined : typed(control);
    }
    return said.send({ device, action: name, args, dry_run: dryRun });
  }

  const fields = inputs.map(([key, each, control]) => field(label(key, each), control, help(each)));
  const actions = [
    [t("Run it"), () => send(false), "primary"],
    [t("Check only"), () => send(true)],
  ];
  return folded(
    h("code", name),
    spec.description && h("p", spec.description),
    !spec.reversible && row(badge("warn", t("Cannot be undone"))),
    spec.side_effects && h("p.small", spec.side_effects),
    spec.granted ? [form(fields, actions), said] : muted(t("Your token has no grant for {category}.", spec)),
  );
}

/** A lease for the person, which some devices need before they can be operated. */
export function leaseButtons(device, holder) {
  const ask = (operation, params) => () => call(operation, { devices: [device], ...params }).then(() => null);
  const hold = { ttl_s: HOLD_S, reason: "Held from the console." };
  if (holder === lab.now.agent)
    return form(
      [],
      [
        [t("Hold for 30 min"), ask("acquire", hold)],
        [t("Release"), ask("release")],
      ],
    );
  if (!holder) return form([], [[t("Hold for 30 min"), ask("acquire", hold)]]);
  const take = [t("Take it over"), ask("acquire", { ...hold, take_over: true }), "danger"];
  return isOperator() && folded(t("Take it from {agent}", { agent: holder }), form([], [take]));
}

export function controls({ device, properties, actions }) {
  const settable = Object.entries(properties).filter(([, spec]) => spec.access !== "get" && spec.granted);
  const parts = [
    settable.map(([name, spec]) => setting(device, name, spec)),
    h(
      ".actions",
      Object.entries(actions).map(([name, spec]) => action(device, name, spec)),
    ),
  ];
  return fill(h(".stack"), settable.length || Object.keys(actions).length ? parts : muted(t("It can only be read.")));
}
