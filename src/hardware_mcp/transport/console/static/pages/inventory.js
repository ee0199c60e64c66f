// Every slot with what stands in it, the stocks, and what is uncertain.

import { allPages, call } from "../api.js";
import { h, redraw } from "../dom.js";
import { t } from "../language.js";
import { isOperator } from "../live.js";
import { address, badge, card, empty, field, form, heading, input, select, table, toast, typed } from "../ui.js";
import { openScanned, scanField } from "./samples.js";

export const wholeInventory = () => allPages("inventory", {}, ["labware", "free_slots", "stock", "tips", "uncertain"]);
export const correct = (operation, params) => call(`inventory_${operation}`, params).then(() => toast(t("Saved.")));
export const slotChoice = (slots, chosen = "") =>
  select([["", t("In no slot")], ...slots.map((each) => [each, each])], chosen);

export function inventoryPage() {
  const [warnings, slots, stocks, adding] = [h("div"), h(".shelves"), h("div"), h("div")];
  const [barcode, kind] = [input({ required: true }), input({ required: true, list: "kinds" })];

  function addForm(inventory) {
    const slot = slotChoice(inventory.free_slots);
    const kinds = h(
      "datalist",
      { id: "kinds" },
      [...new Set(inventory.labware.map((each) => each.kind))].map((value) => h("option", { value })),
    );
    async function add() {
      await correct("add", { barcode: barcode.value, kind: kind.value, slot: typed(slot) });
      barcode.value = "";
    }
    return card(
      t("Add labware"),
      kinds,
      form(
        [field(t("Barcode"), barcode), field(t("Kind"), kind), field(t("Slot"), slot)],
        [[t("Add"), add, "primary"]],
        { enterActs: true },
      ),
    );
  }

  async function load() {
    const inventory = await wholeInventory();
    redraw(warnings, inventory.uncertain, uncertain);
    redraw(slots, [inventory.labware, inventory.free_slots, inventory.uncertain], () => shelves(inventory));
    redraw(stocks, inventory.stock, stock);
    // Not while somebody types: a running robot frees and fills slots all the time.
    if (!adding.contains(document.activeElement))
      redraw(adding, inventory.free_slots, () => isOperator() && addForm(inventory));
  }

  const finding = card(t("Find"), scanField(t("Scan or type a plate, tube or sample"), openScanned));
  const node = [heading(t("Inventory")), warnings, finding, slots, h(".columns", stocks, adding)];
  return { node, load, every: 5000 };
}

function shelves({ labware, free_slots: free, uncertain: items }) {
  const unsure = items.filter((each) => each.what === "slot" && !labware.some(({ slot }) => slot === each.name));
  const places = [
    ...labware,
    ...free.map((slot) => ({ slot })),
    ...unsure.map((each) => ({ slot: each.name, uncertain: true })),
  ];
  places.sort((one, other) => (one.slot ?? "").localeCompare(other.slot ?? "", "en", { numeric: true }));
  const owners = new Map();
  for (const each of places) {
    const owner = each.slot?.replace(/\/[^/]*$/, "") ?? t("In no slot");
    owners.set(owner, [...(owners.get(owner) ?? []), each]);
  }
  if (!places.length) return empty(t("This lab has no slots and no labware."));
  const largestFirst = [...owners].sort((one, other) => other[1].length - one[1].length);
  return largestFirst.map(([owner, own]) =>
    h("section.card", { class: own.length > 2 && "wide" }, h("h2", owner), h(".slots", own.map(slot))),
  );
}

function slot(place) {
  const [name, warning] = [h("small", place.slot?.split("/").at(-1)), place.uncertain && badge("warn", t("Uncertain"))];
  if (!place.barcode) return h(".slot", name, warning || h("span.muted", t("Empty")));
  const about = [
    place.kind,
    place.lid && t("Lid"),
    place.seal && t("Sealed"),
    place.tips_left != null && t("{n} tips", { n: place.tips_left }),
  ];
  return h(
    "a.slot.filled",
    { href: address("labware", place.barcode) },
    name,
    h("strong", place.barcode),
    h("small", about.filter(Boolean).join(" · ")),
    warning,
  );
}

function uncertain(items) {
  const line = (each) => [
    each.name,
    h("code", each.action_id),
    ...(isOperator() ? [form([], [[t("The books are right"), () => correct("confirm", { name: each.name })]])] : []),
  ];
  const columns = [t("What"), t("Since the action"), ...(isOperator() ? [t("Action")] : [])];
  return items.length > 0 && h("section.card.toned.warn", h("h2", t("Uncertain")), table(columns, items.map(line)));
}

function stock(counts) {
  function line({ name, count }) {
    const given = input({
      type: "number",
      min: 0,
      step: 1,
      value: count,
      placeholder: t("Not counted"),
      disabled: !isOperator(),
    });
    if (!isOperator()) return field(name, given);
    return h(
      ".setting",
      form([field(name, given)], [[t("Save"), () => correct("stock", { name, count: typed(given) })]], {
        enterActs: true,
      }),
    );
  }
  return counts.length > 0 && card(t("Consumables"), counts.map(line));
}
