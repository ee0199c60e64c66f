// What wells hold and what has happened to them, a sample's own page, and the field for a barcode scanner.

import { allPages, call } from "../api.js";
import { fill, h, redraw } from "../dom.js";
import { moment, number } from "../format.js";
import { t } from "../language.js";
import { address, badge, card, field, heading, input, muted, pager, problem, table } from "../ui.js";

const SHOWN_SAMPLES = 6;
export const roles = () => ({
  sample: t("Sample"),
  standard: t("Standard"),
  blank: t("Blank"),
  positive_control: t("Positive control"),
  negative_control: t("Negative control"),
});
const outcomes = () => ({
  succeeded: ["ok", t("Done")],
  uncertain: ["warn", t("Uncertain")],
  "not-done": ["idle", t("Not done")],
});

const joined = (parts, mark = ", ") => parts.filter(Boolean).flatMap((each, at) => (at ? [mark, each] : [each]));
const labwareLink = (barcode) => h("a", { href: address("labware", barcode) }, barcode);
export const sampleLinks = (names = [], most = names.length) =>
  joined([
    ...names.slice(0, most).map((name) => h("a", { href: address("sample", name) }, name)),
    names.length > most && t("and {n} more", { n: names.length - most }),
  ]);
export const amount = ({ volume_ul: ul, mass_mg: mg }) =>
  [ul > 0 && `${number(ul)} µL`, mg > 0 && `${number(mg)} mg`].filter(Boolean).join(", ");
export const share = (each) =>
  [each.sample, each.substance, each.lot && `(${each.lot})`, amount(each)].filter(Boolean).join(" · ");
export const dilution = (well) => (well.dilution && well.dilution !== 1 ? `1:${number(well.dilution)}` : undefined);
export const concentrations = (well) =>
  Object.entries(well.concentrations ?? {}).map(
    ([name, { value, unit }]) => `${name} ${value == null ? t("not known") : `${number(value)} ${unit}`}`,
  );

function mixture(well) {
  const parts = [...well.samples.slice(0, SHOWN_SAMPLES), roles()[well.role], ...concentrations(well).slice(0, 3)];
  return [...parts, dilution(well), ...well.contents.map(share)].filter(Boolean).join(", ") || t("Empty");
}

/** It follows transfers back, so each line says which labware it is about. */
function history(entries, more) {
  function line(each) {
    const arrives = ["register", "hand_in"].includes(each.do);
    const detail = each.before
      ? `${mixture(each.before)} → ${mixture(each.after)}`
      : [amount(each), each.substance, each.seal_type].filter(Boolean).join(" · ");
    return [
      h("span.time", moment(each.at)),
      [h("code", each.do === "need" ? each.action : each.do), " ", detail],
      each.labware && [labwareLink(each.labware), each.well && `:${each.well}`],
      each.sources?.join(", ") ?? (each.do === "move" ? (each.slot ?? t("In no slot")) : each.from),
      each.to ?? (each.do === "move" ? t("In no slot") : arrives ? each.slot : undefined),
      sampleLinks(each.samples, SHOWN_SAMPLES),
      badge(...outcomes()[each.status]),
      [each.agent, each.device].filter(Boolean).join(" · "),
    ];
  }
  const what = [t("Time"), t("Action"), t("Labware"), t("Origin"), t("Destination")];
  const columns = [...what, t("Sample"), t("Outcome"), t("By")];
  return entries.length > 0 && card(t("History"), table(columns, entries.map(line)), more);
}

/** A history that can be paged. Its `load` fetches the page that is shown. */
export function pagedHistory(subject) {
  const node = h("div");
  let page = 1;
  async function load(wanted = page) {
    const past = await call("inventory", { ...subject, history: true, page: (page = wanted) });
    redraw(node, [past.history, page], () => history(past.history, pager(page, Boolean(past.next_page), load)));
  }
  return { node, load };
}

export function samplePage(name = "") {
  const [places, past] = [h("div"), pagedHistory({ sample: name })];
  const line = (each) => [
    [labwareLink(each.labware), `:${each.well}`, " ", each.uncertain && badge("warn", t("Uncertain"))],
    each.slot,
    amount(each),
    sampleLinks(each.samples, SHOWN_SAMPLES),
    roles()[each.role],
    concentrations(each).slice(0, SHOWN_SAMPLES).join(", "),
    dilution(each),
  ];
  async function load() {
    const { wells } = await allPages("inventory", { sample: name }, ["wells"]);
    const columns = [t("Labware"), t("Slot"), t("Volume"), t("Sample"), t("Role"), t("Concentration"), t("Dilution")];
    redraw(places, wells, () =>
      card(t("Where it is now"), wells.length ? table(columns, wells.map(line)) : muted(t("It is in no well now."))),
    );
    await past.load();
  }
  return { node: [heading(name), places, past.node], load };
}

/** A scanner types faster than the lab answers, so the field is free again at once, and `use` takes turns. */
export function scanField(label, use) {
  const [typing, said] = [input(), h(".said", { "aria-live": "polite" })];
  let turn = Promise.resolve();
  function onkeydown(event) {
    if (event.isComposing || !["Enter", "Tab"].includes(event.key) || !typing.value.trim()) return;
    event.preventDefault();
    // It may put an AIM identifier such as ]C1 first.
    const barcode = typing.value.normalize("NFKC").replace(/\p{Cc}/gu, "").trim().replace(/^\][A-Za-z]\w/, "");
    typing.value = "";
    turn = turn
      .then(() => use(barcode))
      .then(
        (line) => line && said.prepend(h("p", line)),
        (error) => said.prepend(problem(error)),
      )
      .then(() => fill(said, [...said.children].slice(0, 5)));
  }
  typing.addEventListener("keydown", onkeydown);
  return [field(label, typing), said];
}

export async function openScanned(barcode) {
  const isLabware = (found) => found.barcode && ["labware", found.barcode];
  const missing = (error) => (error.code === "not_found" ? undefined : Promise.reject(error));
  const labware = !barcode.includes("/") && (await call("inventory", { labware: barcode }).then(isLabware, missing));
  location.hash = address(...(labware || ["sample", (await call("inventory", { sample: barcode })).sample]));
}
