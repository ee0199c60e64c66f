// What a run or a campaign found.

import { call } from "../api.js";
import { download, fill, h, redraw } from "../dom.js";
import { number, pairs, plain } from "../format.js";
import { language, t } from "../language.js";
import { mayOperate } from "../live.js";
import { plot } from "../plot.js";
import {
  address,
  badge,
  card,
  empty,
  field,
  form,
  heading,
  list,
  muted,
  notice,
  problem,
  row,
  runLink,
  select,
  simulatedBadge,
  statusBadge,
  table,
} from "../ui.js";
import { runTabs } from "./runs.js";

const AT_MOST_EVERY_MS = 5000;
const named = (name) =>
  new Map([
    ["temperature", t("Temperature")],
    ["solubility", t("Solubility")],
    ["concentration", t("Concentration")],
  ]).get(name) ?? name;

/** The uncertainty has two digits, and the value ends at the same place. */
function measured(value, uncertainty) {
  if (value == null || !uncertainty) return number(value, 4);
  const places = Math.min(20, Math.max(0, 1 - Math.floor(Math.log10(uncertainty))));
  return `${value.toFixed(places)} ± ${uncertainty.toFixed(places)}`;
}

export function resultsPage(id = "") {
  const [badges, top, campaign, rest, traces] = [h(".row"), h(".stack"), h(".stack"), h(".stack"), chromatograms()];
  let [loadedAt, final] = [0, false];

  // Results are worked out from the raw data each time, which is too much work for every event.
  async function load() {
    if (final || Date.now() - loadedAt < AT_MOST_EVERY_MS) return;
    const found = await call("results", { run_id: id }, 300);
    const { curves } =
      found.x && !found.runs.length ? await call("results_curves", { run_id: id }, 300) : { curves: {} };
    const run = found.runs.length ? await call("run_show", { run_id: id }) : null;
    [loadedAt, final] = [Date.now(), found.finished_at != null];
    redraw(badges, [found.status, found.simulated], () => [
      statusBadge(found.status),
      found.simulated && simulatedBadge(),
    ]);
    redraw(top, [found.rows, found.conclusions, found.notes, found.runs], () => findings(found, curves));
    redraw(campaign, found.runs, () => run && progress(found, run));
    traces.show(found.rows.filter((each) => each.peaks != null));
    redraw(rest, [found.rows, found.runs, found.next_round], () => [
      nextRound(found, () => ([loadedAt, final] = [0, false])),
      measurements(found),
    ]);
  }

  return {
    node: [heading(id, badges), runTabs(id, "results"), top, campaign, traces, rest],
    load,
    every: AT_MOST_EVERY_MS + 1000,
  };
}

function findings(found, curves) {
  if (!found.rows.length && !found.runs.length) return empty(t("Nothing has been measured."));
  const samples = found.rows.filter(
    (each) => each.sample != null && each.concentration_mg_ml != null && each.temperature_c != null,
  );
  const layers = [...new Set(samples.map((each) => each.sample))].map((name) => {
    const points = (used) =>
      samples
        .filter((each) => each.sample === name && each.used === used)
        .map((each) => [each.temperature_c, each.concentration_mg_ml, each.uncertainty_mg_ml]);
    return { name, line: Object.hasOwn(curves, name) ? curves[name] : [], marks: points(true), hollow: points(false) };
  });
  const label = ({ name, unit }) => `${named(name)} (${unit})`;
  const figure =
    found.x &&
    layers.length > 0 &&
    card(
      named(found.y.name),
      plot(320).show({ title: named(found.y.name), xLabel: label(found.x), yLabel: found.y.unit, layers }),
      h("p.small.muted", t("Bands and bars reach two standard deviations. Hollow points were not used.")),
    );
  const conclusions = card(
    t("Conclusions"),
    found.objective && muted(found.objective),
    h(".conclusions", list(found.conclusions.map((each) => each.sentence[language]))),
    found.notes.map((each) => notice("idle", each)),
  );
  return figure ? h(".columns.findings", figure, conclusions) : conclusions;
}

function progress(found, run) {
  const best = found.conclusions.find((each) => each.kind === "best");
  const marks = found.runs
    .map((each, index) => [index + 1, each.value, each.uncertainty])
    .filter((each) => each[1] != null);
  const better = best?.shape === "minimum" ? Math.min : Math.max;
  const line = marks.map(([n], index) => [n, better(...marks.slice(0, index + 1).map((each) => each[1]))]);
  const layers = [
    { name: t("Each run"), marks },
    { name: t("Best so far"), line },
  ];
  const rows = found.runs.map((each) => [
    runLink(each.run_id),
    pairs(each.point),
    statusBadge(each.status),
    measured(each.value, each.uncertainty),
  ]);
  return card(
    t("Campaign"),
    h("progress", { value: run.progress.done, max: run.progress.total || 1, "aria-label": t("Progress") }),
    best && plot().show({ title: t("Campaign"), xLabel: t("Run"), yLabel: named(best.objective), whole: true, layers }),
    table([t("Run"), t("Point"), t("Status"), t("Value")], rows),
  );
}

function chromatograms() {
  const [node, figure, said] = [h("div"), plot(240), h("div")];
  let chosen = null;

  async function draw(id) {
    try {
      const { points } = await call("chromatogram", { id: (chosen = id) });
      if (chosen === id)
        figure.show({
          title: t("Chromatogram"),
          xLabel: t("Time (min)"),
          yLabel: t("Signal"),
          layers: [{ line: points }],
        });
      fill(said);
    } catch (error) {
      fill(said, problem(error));
    }
  }

  node.show = (rows) =>
    redraw(
      node,
      rows.map((each) => each.chromatogram),
      () => {
        if (!rows.length) return null;
        if (!chosen) draw((rows.find((each) => each.vial) ?? rows[0]).chromatogram);
        const options = rows.map((each) => [
          each.chromatogram,
          `${t("Step {n}", { n: each.step })} · ${subject(each)}${each.target_c == null ? "" : ` · ${each.target_c} °C`}`,
        ]);
        const choice = select(options, chosen, {
          "data-focus": "injection",
          onchange: (event) => draw(event.target.value),
        });
        return card(t("Chromatogram"), h(".fields", field(t("Injection"), choice)), figure, said);
      },
    );
  return node;
}

const subject = (each) => each.vial ?? { standard: t("Standard"), control: t("Control") }[each.role] ?? each.role;

function nextRound({ run_id: id, next_round: next }, reload) {
  if (!next?.points.length) return null;
  const veto = (point) => () => call("control_run", { run_id: id, action: "veto", point }).then(() => void reload());
  const why = new Map([
    ["bend", t("The curve bends here")],
    ["uncertain", t("The curve is uncertain here")],
  ]);
  const line = (each) => [
    pairs(each.point),
    why.get(each.reason) ?? each.reason,
    ...(mayOperate() ? [form([], [[t("Veto"), veto(each.point)]])] : []),
  ];
  return card(
    t("Suggested next"),
    table([t("Point"), t("Why"), ...(mayOperate() ? [t("Action")] : [])], next.points.map(line)),
    next.plan && row(h("a.button.primary", { href: address("new-run", id) }, t("See its check"))),
  );
}

function measurements({ run_id: id, rows, runs, measurements: all = [] }) {
  if (!rows.length && !runs.length && !all.length) return null;
  const save = (format, type) => async () =>
    download(`${id}.${format}`, type, [(await call("results_export", { run_id: id, format }, 300)).text]);
  const line = (each) => [
    each.step,
    subject(each),
    each.temperature_c == null ? null : `${number(each.temperature_c, 4)} °C`,
    measured(each.concentration_mg_ml, each.uncertainty_mg_ml),
    each.flags.length ? row(each.flags.map((flag) => badge("warn", plain(flag)))) : null,
  ];
  return card(
    t("Measurements"),
    form(
      [],
      [
        [t("Download CSV"), save("csv", "text/csv")],
        [t("Download report"), save("html", "application/octet-stream")],
      ],
    ),
    rows.length > 0 &&
      table([t("Step"), t("Sample"), t("Temperature"), `${t("Concentration")} (mg/mL)`, t("Flags")], rows.map(line)),
  );
}
