// The runs, newest first.

import { call } from "../api.js";
import { h, redraw } from "../dom.js";
import { moment } from "../format.js";
import { t } from "../language.js";
import { mayOperate, refresh } from "../live.js";
import { address, badge, empty, heading, pager, row, runLink, statusBadge, table, whole } from "../ui.js";

export const rehearsalBadge = (run) => run.rehearsal && badge("simulated", t("Rehearsal"));

/** The switch between a run's two pages. */
export function runTabs(id, current) {
  const tab = (page, text) => h("a", { href: address(page, id), "aria-current": page === current && "page" }, text);
  return h("nav.tabs", { "aria-label": t("Run") }, tab("run", t("Progress")), tab("results", t("Results")));
}

export function runsPage() {
  const body = h(".stack");
  let page = 1;

  async function load() {
    const { runs, next_page: next } = await call("run_list", { page });
    const line = (run) => [
      h("strong", runLink(run.run_id)),
      run.experiment_id,
      row(statusBadge(run.status), rehearsalBadge(run)),
      whole(run.agent),
      h("span.time", moment(run.requested_at)),
      run.finished_at && h("span.time", moment(run.finished_at)),
    ];
    const columns = [t("Run"), t("Experiment"), t("Status"), t("By"), t("Asked for"), t("Ended")];
    redraw(body, [runs, page], () => [
      runs.length ? h(".card", table(columns, runs.map(line))) : empty(t("No run has been started yet.")),
      pager(page, next, (number) => refresh((page = number))),
    ]);
  }

  const start = h("a.button.primary", { href: "#/new-run" }, mayOperate() ? t("New run") : t("Check a plan"));
  return { node: [heading(t("Runs"), start), body], load };
}
