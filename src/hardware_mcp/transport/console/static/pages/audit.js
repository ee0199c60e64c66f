// The journal's events, with filters and export.

import { call } from "../api.js";
import { download, h, redraw } from "../dom.js";
import { moment, pairs } from "../format.js";
import { t } from "../language.js";
import { refresh } from "../live.js";
import { request } from "../records.js";
import {
  deviceLink,
  empty,
  field,
  form,
  heading,
  input,
  notice,
  pager,
  select,
  status,
  statusBadge,
  table,
  typed,
  unreached,
  whole,
} from "../ui.js";

const MAX_EXPORTED_PAGES = 200;

const kinds = () => [
  ["", t("Everything")],
  ["action_finished", t("Finished actions")],
  ["approval", t("Approvals")],
  ["stop", t("Stops")],
  ["reset", t("Resets")],
  ["resolved", t("Resolved outcomes")],
  ["alarm", t("Alarms")],
  ["interlock", t("Interlocks")],
  ["refused", t("Refusals")],
  ["run", t("Runs")],
  ["lease", t("Leases")],
  ["experience", t("Experience")],
  ["inventory", t("Inventory")],
  ["policy", t("Policy")],
  ["token", t("Tokens")],
  ["read", t("Readings")],
];

export function auditPage() {
  const body = h(".stack");
  const text = () => input({ maxlength: 128 });
  const controls = {
    kind: select(kinds(), ""),
    device: text(),
    agent: text(),
    text: text(),
    since: input({ type: "datetime-local" }),
    until: input({ type: "datetime-local" }),
  };
  const labels = {
    kind: t("Kind"),
    device: t("Device"),
    agent: t("By"),
    text: t("Containing"),
    since: t("From"),
    until: t("Until"),
  };
  let [filters, pages] = [{}, [undefined]];

  function filter() {
    const value = (control) =>
      typed(control) && (control.type === "datetime-local" ? new Date(control.value).toISOString() : typed(control));
    [filters, pages] = [
      Object.fromEntries(Object.entries(controls).map(([name, control]) => [name, value(control)])),
      [undefined],
    ];
  }

  const save = (format) => async () => {
    filter();
    const [parts, asked] = [[], filters];
    let before;
    do {
      const page = await call("audit", { ...asked, before, limit: 1000, format }, 300);
      if (page.unreached) return unreached(page.unreached);
      parts.push(new Blob(page.events?.map((each) => `${JSON.stringify(each)}\n`) ?? [page.text]));
      before = page.next_before;
    } while (before && parts.length < MAX_EXPORTED_PAGES);
    if (before)
      return notice("bad", t("More than {n} events match. Export a shorter period.", { n: MAX_EXPORTED_PAGES * 1000 }));
    download(format === "csv" ? "audit.csv" : "audit.jsonl", "text/plain", parts);
  };

  async function load() {
    // Rows must hold still for whoever has opened one, and a search is not repeated at every event.
    const same = body.asked === filters && body.page === pages.length;
    if (same && (body.querySelector("details[open]") || Object.values(filters).some(Boolean))) return;
    const [asked, page] = [filters, pages.length];
    const { events, next_before: next, unreached: missing } = await call("audit", { ...asked, before: pages.at(-1) });
    Object.assign(body, { asked, page });
    const turn = (number) => refresh(number > pages.length ? pages.push(next) : pages.pop());
    redraw(body, [events, next, page, missing], () => [
      unreached(missing),
      events.length
        ? h(".card", table([t("Time"), t("Event"), t("Device"), t("By"), t("Details")], events.map(line)))
        : empty(t("No event matches.")),
      pager(page, next, turn),
    ]);
  }

  const fields = Object.entries(controls).map(([name, control]) => field(labels[name], control));
  const actions = [
    [t("Filter"), filter, "primary"],
    [t("Export CSV"), save("csv")],
    [t("Export JSON Lines"), save("json")],
  ];
  return {
    node: [heading(t("Audit trail")), h(".card.filters", form(fields, actions, { enterActs: true })), body],
    load,
  };
}

function gist({ kind, data }) {
  if (kind === "state_changed") return `${status(data.from)[1]} → ${status(data.to)[1]}`;
  if (data.action && data.status) return [statusBadge(data.status), " ", request(data)];
  return (
    (data.message ?? data.error?.message ?? pairs(data))
      .replace(/\b([0-9a-f]{8})[0-9a-f]{24,}/g, "$1…")
      .slice(0, 160) || "–"
  );
}

const line = (event) => [
  h("span.time", moment(event.at)),
  h("code.name", event.kind),
  deviceLink(event.device),
  whole(event.agent),
  h(
    "details.quiet",
    h("summary", { "data-focus": event.seq }, h("span", gist(event))),
    h("pre", JSON.stringify(event, null, 2)),
  ),
];
