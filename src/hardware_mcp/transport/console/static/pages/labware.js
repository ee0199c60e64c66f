// One piece of labware, as a map of its wells that a person can correct.

import { allPages, call } from "../api.js";
import { h, redraw } from "../dom.js";
import { number } from "../format.js";
import { t } from "../language.js";
import { isOperator } from "../live.js";
import { badge, card, facts, field, folded, form, heading, input, list, muted, select, tick, typed } from "../ui.js";
import { correct, slotChoice, wholeInventory } from "./inventory.js";
import { concentrations, dilution, pagedHistory, roles, sampleLinks, scanField, share } from "./samples.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const rowName = (index) => (index < 26 ? "" : "A") + String.fromCharCode(65 + (index % 26));

export function labwarePage(barcode = "") {
  const [map, scanning, detail, about] = [h("div"), h("div"), h("div"), h("div")];
  const past = pagedHistory({ labware: barcode });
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
    const takesSamples = isOperator() && labware.tips_left == null && labware.rows * labware.columns > 1;
    redraw(scanning, takesSamples, () => takesSamples && scanCard(barcode, load));
    await past.load();
  }

  const columns = h(".columns.uneven", h(".stack", map, scanning), h(".stack", detail, about));
  return { node: [heading(barcode), columns, past.node], load };
}

function scanCard(barcode, reload) {
  const volume = input({ type: "number", min: 0, step: "any" });
  const along = select(
    [
      ["columns", "A1, B1, C1…"],
      ["rows", "A1, A2, A3…"],
    ],
    "columns",
  );
  async function register(sample) {
    const params = { barcode, sample, along: along.value, volume_ul: typed(volume) && volume.valueAsNumber };
    const { well, warnings } = await call("inventory_register", params);
    await reload();
    const noted = (warnings ?? []).map((each) => (each.startsWith("No volume") ? badge("warn", t("No volume")) : `${each} `));
    return [t("{sample} goes into {well}.", { sample, well }), " ", ...noted];
  }
  return card(
    t("Register samples"),
    h(".fields", field(t("In each (µL)"), volume), field(t("Order"), along)),
    scanField(t("Scan a tube"), register),
  );
}

function plateMap({ rows, columns, wells, capacity_ul: capacity }, chosen, choose) {
  const held = new Map(wells.map((each) => [each.well, each]));

  function well(row, column) {
    const name = `${rowName(row)}${column + 1}`;
    const content = held.get(name);
    const filled = content?.volume_ul > 0 || content?.contents.length > 0 || content?.samples.length > 0;
    const label = [
      name,
      content?.samples.length > 1 ? t("A pool of {n} samples", { n: content.samples.length }) : content?.sample,
      roles()[content?.role],
      ...concentrations(content ?? {}).slice(0, 3),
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
  const contents = (held?.contents ?? []).map(share);
  if (held?.more_contents) contents.push(t("and {n} more", { n: held.more_contents }));
  const decimal = (min, placeholder) => input({ type: "number", min, step: "any", placeholder });
  const [volume, mass, diluted] = [decimal(0, held?.volume_ul), decimal(0), decimal(1)];
  const [substance, lot, sample] = [input(), input(), input({ placeholder: held?.sample })];
  const [role, concentration] = [select([["", ""], ...Object.entries(roles())], ""), input({ placeholder: "10 uM" })];
  const figure = (control) => typed(control) && control.valueAsNumber;
  const content = () => ({
    well,
    volume_ul: figure(volume),
    mass_mg: figure(mass),
    dilution: figure(diluted),
    substance: typed(substance),
    lot: typed(lot),
    sample: typed(sample),
    role: typed(role),
    concentration: typed(concentration),
  });
  function save() {
    const given = content();
    // With nothing at all, the daemon would empty it.
    if (Object.values(given).filter((each) => each !== undefined).length === 1) return t("Nothing was changed.");
    return correct("set", { barcode, wells: [given] });
  }
  const fields = [
    field(t("Volume (µL)"), volume),
    field(t("Solid (mg)"), mass),
    field(t("Substance"), substance),
    field(t("Lot"), lot),
    field(t("Sample"), sample),
    field(t("Role"), role),
    field(t("Concentration"), concentration),
    field(t("Dilution"), diluted),
  ];
  return card(
    t("Well {well}", { well }),
    held?.uncertain && h("p", badge("warn", t("Uncertain"))),
    held &&
      facts([
        [t("Sample"), held.samples.length ? sampleLinks(held.samples) : undefined],
        [t("Role"), roles()[held.role]],
        [t("Concentration"), concentrations(held).join(", ") || undefined],
        [t("Dilution"), dilution(held)],
        ...Object.entries(held.columns ?? {}),
      ]),
    list(contents) || muted(held?.samples.length ? t("No volume") : t("Empty")),
    isOperator() && [
      form(fields, [[t("Correct the well"), save, "primary"]]),
      h("p.small.muted", t("Only what you fill in changes. A substance with a volume replaces the mixture.")),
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
