// One piece of labware, as a map of its wells that a person can correct.

import { allPages, call } from "../api.js";
import { h, redraw } from "../dom.js";
import { moment, number } from "../format.js";
import { t } from "../language.js";
import { isOperator } from "../live.js";
import { badge, card, facts, field, folded, form, heading, input, list, muted, table, tick, typed } from "../ui.js";
import { correct, slotChoice, wholeInventory } from "./inventory.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const rowName = (index) => (index < 26 ? "" : "A") + String.fromCharCode(65 + (index % 26));
const amount = ({ volume_ul: ul, mass_mg: mg }) =>
  [ul > 0 && `${number(ul)} µL`, mg > 0 && `${number(mg)} mg`].filter(Boolean).join(", ");

export function labwarePage(barcode = "") {
  const [map, detail, about, past] = [h("div"), h("div"), h("div"), h("div")];
  let [labware, chosen] = [null, "A1"];

  function choose(well) {
    chosen = well;
    const hasWells = labware.tips_left == null;
    redraw(
      map,
      [labware.wells, chosen, hasWells],
      () => hasWells && card(t("Plate map"), plateMap(labware, chosen, choose)),
    );
    redraw(
      detail,
      [chosen, labware.wells.find((each) => each.well === chosen)],
      ([, held]) => hasWells && wellCard(barcode, chosen, held),
    );
  }

  async function load() {
    labware = await allPages("inventory", { labware: barcode }, ["wells"]);
    choose(chosen);
    const free = isOperator() ? (await wholeInventory()).free_slots : [];
    if (!about.contains(document.activeElement) || document.activeElement.matches("button")) {
      redraw(about, [{ ...labware, wells: null }, free], () => particulars(labware, free));
    }
    redraw(
      past,
      (await call("inventory", { labware: barcode, history: true })).history
        .filter((each) => each.do !== "need")
        .slice(0, 10),
      history,
    );
  }

  return { node: [heading(barcode), h(".columns.uneven", map, h(".stack", detail, about)), past], load };
}

function plateMap({ rows, columns, wells, capacity_ul: capacity }, chosen, choose) {
  const held = new Map(wells.map((each) => [each.well, each]));

  function well(row, column) {
    const name = `${rowName(row)}${column + 1}`;
    const content = held.get(name);
    const filled = content?.volume_ul > 0 || content?.contents.length > 0;
    const label = [
      name,
      content?.sample,
      filled ? `${number(content.volume_ul)} µL` : t("Empty"),
      content?.uncertain && t("Uncertain"),
    ]
      .filter(Boolean)
      .join(", ");
    function onkeydown(event) {
      const [down, right] = MOVES[event.key] ?? [];
      if (down === undefined) return;
      event.preventDefault();
      const next = grid.querySelector(`[data-focus="${rowName(row + down)}${column + right + 1}"]`);
      next?.focus();
      next?.click();
    }
    const level = `${filled ? Math.max(18, Math.min(100, (100 * content.volume_ul) / capacity)) : 0}%`;
    return h("button.well", {
      type: "button",
      class: content?.uncertain && "uncertain",
      style: { "--level": level },
      title: label,
      "aria-label": label,
      "aria-pressed": String(name === chosen),
      tabindex: name === chosen ? 0 : -1,
      "data-focus": name,
      onclick: () => choose(name),
      onkeydown,
    });
  }

  const count = (length) => Array.from({ length }, (_, index) => index);
  const grid = h(
    ".plate",
    { style: { "--columns": columns } },
    h("span"),
    count(columns).map((column) => h("span", column + 1)),
    count(rows).map((row) => [h("span", rowName(row)), count(columns).map((column) => well(row, column))]),
  );
  return [
    h(".scrolls", grid),
    h("p.small.muted", t("Each well holds up to {n} µL. The arrow keys move between wells.", { n: capacity })),
  ];
}

function wellCard(barcode, well, held) {
  const contents = (held?.contents ?? []).map((each) => [
    each.substance ?? "?",
    each.lot && ` (${each.lot})`,
    " · ",
    amount(each),
  ]);
  const decimal = (value) => input({ type: "number", min: 0, step: "any", value });
  const [volume, mass, substance, lot, sample] = [
    decimal(held?.volume_ul ?? 0),
    decimal(),
    input(),
    input(),
    input({ placeholder: held?.sample }),
  ];
  volume.required = true;
  const content = () => ({
    well,
    volume_ul: Number(volume.value),
    mass_mg: Number(mass.value),
    substance: typed(substance),
    lot: typed(lot),
    sample: typed(sample),
  });
  const fields = [
    field(t("Volume (µL)"), volume),
    field(t("Solid (mg)"), mass),
    field(t("Substance"), substance),
    field(t("Lot"), lot),
    field(t("Sample"), sample),
  ];
  return card(
    t("Well {well}", { well }),
    held?.uncertain && h("p", badge("warn", t("Uncertain"))),
    held?.sample && facts([[t("Sample"), held.sample]]),
    list(contents) || muted(t("Empty")),
    isOperator() && [
      form(fields, [[t("Correct the well"), () => correct("set", { barcode, wells: [content()] }), "primary"]]),
      h("p.small.muted", t("A volume alone keeps the mixture. A substance replaces it.")),
    ],
  );
}

function particulars({ barcode, kind, slot, lid, seal, tips_left: tips, uncertain }, free) {
  const about = facts([
    [t("Kind"), kind],
    [t("Slot"), [slot ?? t("In no slot"), " ", uncertain && badge("warn", t("Uncertain"))]],
    [t("Lid"), lid ? t("Yes") : t("No")],
    [t("Seal"), seal ?? t("None")],
    [t("Tips left"), tips],
  ]);
  if (!isOperator()) return card(t("About"), about);
  const [place, hasLid, sealed] = [
    slotChoice(slot ? [slot, ...free] : free, slot ?? ""),
    input({ type: "checkbox", checked: lid }),
    input({ value: seal }),
  ];
  const left = tips != null && input({ type: "number", min: 0, step: 1, value: tips, required: true });
  // The count says nothing of which tips are gone, so it is only sent if it was changed.
  const state = () => ({
    barcode,
    lid: hasLid.checked,
    seal: typed(sealed) ?? "none",
    tips_left: left && left.valueAsNumber !== tips ? left.valueAsNumber : undefined,
  });
  async function remove() {
    await correct("remove", { barcode });
    location.hash = "#/inventory";
  }
  return card(
    t("About"),
    about,
    h(
      ".actions",
      folded(
        t("It stands elsewhere"),
        form(
          [field(t("Slot"), place)],
          [[t("Save the place"), () => correct("move", { barcode, slot: typed(place) })]],
        ),
      ),
      folded(
        t("Correct lid, seal or tips"),
        form(
          [field(t("Seal"), sealed), left && field(t("Tips left"), left), tick(t("Lid"), hasLid)],
          [[t("Save"), () => correct("set", state())]],
        ),
      ),
      folded(t("It has left the lab"), form([], [[t("Take it off the books"), remove, "danger"]])),
    ),
  );
}

function history(entries) {
  const line = (each) => [
    h("span.time", moment(each.at)),
    [h("code", each.do), " ", [each.well ?? each.slot, amount(each)].filter(Boolean).join(" · ")],
    each.device ?? each.agent,
  ];
  return entries.length > 0 && card(t("History"), table([t("Time"), t("Action"), t("By")], entries.map(line)));
}
