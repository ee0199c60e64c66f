// One run: where it stands, its controls, its timeline and its steps.

import { call } from "../api.js";
import { h, redraw } from "../dom.js";
import { duration, exact, moment, number, withUnit } from "../format.js";
import { t } from "../language.js";
import { isOperator, labTime, mayOperate, refresh } from "../live.js";
import { outcome, remarks } from "../records.js";
import {
  badge,
  card,
  deviceLink,
  facts,
  folded,
  form,
  heading,
  list,
  notice,
  pager,
  statusBadge,
  table,
} from "../ui.js";
import { inboxList } from "./inbox.js";
import { rehearsalBadge, runTabs } from "./runs.js";
import { timeline } from "./timeline.js";

const PASSED = ["succeeded", "skipped", "replaced"];
const ENDED = ["succeeded", "failed", "cancelled"];
const PAGES_A_LOAD = 20;

export function runPage(id = "") {
  const [badges, buttons, standing, steps] = [h(".row"), h("div"), h(".stack"), h(".stack")];
  const [waitingItems, lanes] = [inboxList(), timeline()];
  const pages = [];
  let shownPage = 1;

  /** Pages whose steps have all passed never change, and those after one that has not begun have nothing to draw. */
  async function fetchPages() {
    let [run, asked] = [null, 0];
    for (let page = 1; asked < PAGES_A_LOAD; page += 1) {
      const known = pages[page - 1];
      if (!(known?.next_page && known.steps.every((each) => PASSED.includes(each.status)))) {
        run = pages[page - 1] = await call("run_show", { run_id: id, page });
        asked += 1;
        if (!run.next_page || (page >= shownPage && run.steps.every((each) => each.status === "pending")))
          return [run, true];
      }
    }
    return [run, false];
  }

  async function load() {
    const [run, whole] = await fetchPages();
    const ended = ENDED.includes(run.status);
    page.every = ended && whole ? 60_000 : 1000;
    redraw(badges, run.status, () => [statusBadge(run.status), rehearsalBadge(run)]);
    redraw(buttons, [run.status, run.current.some(hasFailed)], () => mayOperate() && !ended && controls(run));
    redraw(standing, { ...run, steps: null, next_page: null }, summary);
    lanes.show(
      pages.flatMap((each) => each.steps),
      ended,
      labTime(),
    );
    const shown = pages[shownPage - 1] ?? pages.at(-1);
    redraw(steps, [shown.steps, shownPage], () => [
      stepTable(shown.steps),
      pager(shownPage, shown.next_page, (n) => refresh((shownPage = n))),
    ]);
    const own = (item) => (item.approval ?? item.record ?? item.instruction)?.run_id === id;
    waitingItems.show(ended ? [] : (await call("inbox")).items.filter(own));
  }

  const page = {
    node: [
      heading(id, badges),
      runTabs(id, "run"),
      h(".stack", waitingItems, h("section.card", standing, buttons), card(t("Timeline"), lanes), card(t("Steps"), steps)),
    ],
    load,
  };
  return page;
}

const hasFailed = (step) => ["failed", "refused", "cancelled"].includes(step.status);

function controls(run) {
  const ask = (operation, params) => () => call(operation, { run_id: run.run_id, ...params }).then(() => null);
  const choosing = run.status === "paused" && isOperator() && run.current.some(hasFailed);
  return form(
    [],
    [
      run.status === "running" && [t("Pause"), ask("control_run", { action: "pause" })],
      run.status === "paused" && [t("Resume"), ask("control_run", { action: "resume" }), "primary"],
      choosing && [t("Repeat the failed step"), ask("run_resume", { failed_step: "repeat" })],
      choosing && [t("Skip the failed step"), ask("run_resume", { failed_step: "skip" })],
      [t("Cancel the run"), ask("control_run", { action: "cancel" }), "danger"],
    ],
  );
}

function summary(run) {
  const { done, total } = run.progress;
  const stillOn = (run.still_on ?? []).map((each) => [
    deviceLink(each.device),
    ` · ${each.name} = ${exact(each.value)}`,
  ]);
  const notes = [...run.flags, ...run.warnings];
  return [
    h(".row.spread", h("h2", run.experiment_id), h("span.muted", t("{done} of {total} steps", { done, total }))),
    h("progress", { value: done, max: total || 1, "aria-label": t("Progress") }),
    h(
      ".across",
      facts([
        [t("Asked by"), run.agent],
        [t("Approved by"), run.approved_by],
        [t("Started"), run.started_at && moment(run.started_at)],
        [t("Ended"), run.finished_at && moment(run.finished_at)],
      ]),
    ),
    run.error && notice("bad", run.error.message),
    [...run.holds, ...run.waiting].map((each) => notice("warn", each.message)),
    stillOn.length > 0 && notice("warn", h("strong", t("Still on after the run")), list(stillOn)),
    notes.length > 0 &&
      folded(t("Flags and warnings ({n})", { n: run.flag_count + run.warnings.length }), remarks("warn", notes)),
  ];
}

function stepTable(steps) {
  const measured = ({ key }) =>
    key?.actual != null && [
      h(
        "p.small",
        t("{actual}, for a target of {target}", {
          actual: withUnit(number(key.actual), key.unit),
          target: withUnit(key.target, key.unit),
        }),
      ),
      key.within === false && badge("warn", t("Out of tolerance")),
    ];
  const took = (step) =>
    step.finished_at &&
    step.commanded_at &&
    duration((Date.parse(step.finished_at) - Date.parse(step.commanded_at)) / 1000);
  const line = (step) => [
    step.step,
    deviceLink(step.device),
    [step.summary, measured(step), outcome({ error: step.error, artifacts: step.artifacts })],
    statusBadge(step.status),
    took(step) && h("span.time", took(step)),
  ];
  return table([t("Step"), t("Device"), t("Action"), t("Status"), t("Took")], steps.map(line));
}
