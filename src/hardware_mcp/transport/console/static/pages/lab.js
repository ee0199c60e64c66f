// Every device, a page at a time.

import { h, redraw } from "../dom.js";
import { t } from "../language.js";
import { refresh } from "../live.js";
import { alarms, notConfirmed, readingLines, readingList } from "../records.js";
import { address, empty, heading, input, notice, pager, simulatedBadge, status, statusBadge, typed } from "../ui.js";

const STATES = ["STOPPED", "FAILED", "PAUSED", "EXECUTING", "READY", "OFFLINE"];

export function labPage() {
  let [state, page] = [undefined, 1];
  const choose = (chosen, number = 1) => refresh(([state, page] = [chosen, number]));
  const search = input({
    type: "search",
    maxlength: 200,
    placeholder: t("Find a device"),
    "aria-label": t("Find a device"),
  });
  search.addEventListener("input", () => choose(state));
  const [banner, filters, grid, foot] = [h("div"), h(".chips"), h(".devices"), h("div")];

  function chip(name, [tone, text], count) {
    const attributes = {
      type: "button",
      "aria-pressed": String(name === state),
      "data-focus": text,
      onclick: () => choose(name),
    };
    return h(`button.chip.${tone}`, attributes, text, h("strong", count));
  }

  function show({ states, devices, waiting, next_page: next }) {
    if (!devices.length && page > 1) return choose(state);
    redraw(banner, waiting, () => {
      const text =
        waiting === 1 ? t("1 matter waits for a person.") : t("{n} matters wait for a person.", { n: waiting });
      return waiting > 0 && notice("warn", text, " ", h("a", { href: "#/inbox" }, t("Open the inbox")));
    });
    redraw(filters, [states, state], () => [
      chip(
        undefined,
        ["all", t("All")],
        Object.values(states).reduce((sum, each) => sum + each, 0),
      ),
      STATES.filter((name) => states[name] || name === state).map((name) =>
        chip(name, status(name), states[name] ?? 0),
      ),
    ]);
    redraw(
      grid,
      devices.map((each) => each.name),
      (names) => names.map(() => h("div")),
    );
    devices.forEach((each, index) =>
      redraw(grid.children[index], { ...each, readings: readingLines(each.readings) }, tile),
    );
    redraw(foot, [page, next, devices.length], () =>
      devices.length ? pager(page, next, (number) => choose(state, number)) : empty(t("No device to show.")),
    );
  }

  return {
    node: [heading(t("Lab"), search), banner, filters, grid, foot],
    overview: () => ({ state, page, query: typed(search) }),
    show,
  };
}

function tile(device) {
  return h(
    "article.card.device",
    { class: `${status(device.state)[0]}${device.simulated ? " is-simulated" : ""}` },
    h(".row.spread", h("h2", h("a", { href: address("device", device.name) }, device.name)), statusBadge(device.state)),
    h("p.small.muted", [device.bench, device.type, device.location].filter(Boolean).join(" · ")),
    readingList(device.readings),
    notConfirmed(device),
    alarms(device),
    device.problem && h("p.small.muted", device.problem),
    device.doing.map((each) => h("p.doing", h("code", each.action), " · ", each.agent)),
    h(
      ".row.spread.foot",
      h("span.small", device.holder ? t("Held by {agent}", { agent: device.holder }) : h("span.muted", t("Not held"))),
      device.simulated && simulatedBadge(),
    ),
  );
}
