// The stop button, and what each device confirmed. Nothing in the console is modal, so nothing covers the button.

import { call, Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { timeOfDay } from "./format.js";
import { t } from "./language.js";
import { lab, mayOperate, refresh } from "./live.js";
import { badge, button, deviceLink, icon, problem, toast } from "./ui.js";

export const stopReport = h(".stop-report", { role: "status" });
let latest = 0;
let latchedAt = null;

/** A report must not go on saying that devices are stopped once they have been reset. */
export function dropLiftedStop() {
  if (latchedAt === null || lab.heardAt < latchedAt + 1500 || lab.now.states.STOPPED) return;
  fill(stopReport);
  latchedAt = null;
}

/** With no device, it stops the lab. It stays ready while a stop is on its way, in case that one is lost. */
export function stopButton(device) {
  const onclick = (event) => event.detail > 1 || stop(device);
  return h(
    device ? "button.danger" : "button.stop",
    { type: "button", onclick, disabled: !mayOperate(), title: !mayOperate() && t("A viewer cannot stop devices.") },
    icon("M8.300 3h7.400L21 8.300v7.400L15.700 21H8.300L3 15.700V8.300zM9.500 9.500h5v5h-5z"),
    device ? t("Stop this device") : t("Stop all"),
  );
}

/** A form's action that lifts one latch of a device, and no other. */
export function resetChoice(device, { id, kind }) {
  const reset = () =>
    call("reset", { device, latches: id && [id] }).then(() => toast(t("Reset. Nothing was restarted.")));
  return kind === "halt" ? [t("I have made it safe by hand"), reset] : [t("Reset"), reset, "primary"];
}

async function stop(device) {
  const mine = ++latest;
  const answer = call("stop", { device, reason: "The console's stop button was pressed." });
  show("warn", t("Stopping…"));
  scrollTo(0, 0);
  try {
    const report = await answer;
    if (mine === latest) showReport(report);
  } catch (error) {
    const title = t("The stop is NOT confirmed. Use the hardware's own emergency stop.");
    if (mine === latest) show("bad", title, error instanceof Refusal ? problem(error) : h("p", error.message));
  }
  refresh();
}

function showReport({ confirmed, recorded, devices }) {
  const lines = devices.toSorted((one, other) => one.confirmed - other.confirmed);
  const count = { n: lines.filter((each) => each.confirmed).length, total: lines.length, time: timeOfDay(Date.now()) };
  const verdict = (each) => {
    if (each.untouched) return badge("idle", t("Left alone"));
    return each.confirmed ? badge("good", t("Confirmed")) : badge("bad", t("Not confirmed"));
  };
  show(
    confirmed ? "good" : "bad",
    t("Stop at {time}: {n} of {total} confirmed", count),
    !confirmed && h("p", t("Go to the devices that did not confirm, and stop them by hand.")),
    !recorded && h("p", t("The stop could not be written to the journal.")),
    h(
      "ul",
      { tabindex: 0, "aria-label": t("Devices") },
      lines.map((each) => h("li", verdict(each), deviceLink(each.device), h("span.muted", each.message))),
    ),
  );
  if (lines.some((each) => each.latched)) latchedAt = Date.now();
}

function show(tone, title, ...body) {
  latchedAt = null;
  const close = button(t("Close"), () => fill(stopReport));
  fill(stopReport, h(`section.card.toned.${tone}`, h(".row.spread", h("h2", title), close), body));
}
