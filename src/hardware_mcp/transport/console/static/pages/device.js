// One device: its readings and series, controls, history, images, console and know-how.

import { call, Refusal } from "../api.js";
import { fill, h, redraw } from "../dom.js";
import { moment, unit } from "../format.js";
import { t } from "../language.js";
import { isOperator, mayOperate, refresh } from "../live.js";
import { plot } from "../plot.js";
import { prose } from "../prose.js";
import { actionTable, alarms, artifactLink, lesson, notConfirmed, readingLines, readingList } from "../records.js";
import { resetChoice, stopButton } from "../stop.js";
import {
  card,
  facts,
  folded,
  form,
  heading,
  muted,
  notice,
  pager,
  row,
  runLink,
  simulatedBadge,
  statusBadge,
} from "../ui.js";
import { controls, leaseButtons } from "./controls.js";

const MAX_POINTS = 5000;
const MAX_CONSOLE_CHARS = 100_000;
const IMAGES = 6;

export function devicePage(name = "") {
  const [badges, use, standing, readings, body] = [h(".row"), h("p.use.muted"), h(".stack"), h("div"), h(".stack")];
  const lease = h("div");
  let parts = null;

  function show({ devices: [device] }) {
    redraw(badges, [device.state, device.simulated], () => [
      statusBadge(device.state),
      device.simulated && simulatedBadge(),
    ]);
    redraw(readings, readingLines(device.readings), (lines) =>
      lines.length ? readingList(lines) : muted(t("Nothing has been read yet.")),
    );
    // It has a line of its own, so that the controls do not move whenever work begins.
    redraw(use, [device.holder, device.doing], () => [
      device.holder ? t("Held by {agent}", { agent: device.holder }) : t("Not held"),
      device.doing.map((each) => [" · ", h("span.doing", h("code", each.action), ` (${each.agent})`)]),
    ]);
    redraw(lease, device.holder, (holder) => leaseButtons(name, holder));
    const trouble = ["STOPPED", "FAILED", "PAUSED"].includes(device.state) && device.state;
    redraw(standing, [device.alarms, device.problem, device.latches, device.not_confirmed, trouble], () => [
      device.simulated && h(".notice.is-simulated", t("This device is simulated. Nothing here moves real hardware.")),
      notConfirmed(device),
      alarms({ alarms: device.alarms.filter((each) => !(each.fault && device.latches)) }),
      device.latches?.map((each) => latchNotice(name, each)),
      device.problem && notice("idle", device.problem),
      device.state === "PAUSED" &&
        notice("warn", t("An outcome is unknown."), " ", h("a", { href: "#/inbox" }, t("Open the inbox"))),
    ]);
  }

  const read = () => call("get", { device: name }).then(() => null);

  function layOut(about) {
    const plots = Object.entries(about.properties)
      .filter(([, spec]) => spec.poll_ms && spec.type !== "string")
      .map(([property, spec]) => series(name, property, spec));
    const [past, terminal] = [history(name), about.class === "board" && boardConsole(name)];
    fill(
      body,
      terminal?.node,
      h(
        ".columns",
        h(
          ".stack",
          card(t("Readings"), readings, form([], [[t("Read now"), read]])),
          plots.map((each) => each.node),
          past.images,
        ),
        h(".stack", mayOperate() && card(t("Controls"), lease, controls(about)), experience(about), identity(about)),
      ),
      past.node,
      knowHow(about),
    );
    return [...plots, past, terminal].filter(Boolean);
  }

  async function load() {
    parts ??= layOut(await call("describe", { device: name }));
    for (const part of parts) await part.load();
  }

  return {
    node: [heading(name, badges, h(".end", mayOperate() && stopButton(name))), use, standing, body],
    overview: () => ({ device: name }),
    show,
    load,
    every: 2000,
  };
}

function latchNotice(device, latch) {
  const title = {
    stop: t("Stopped by {name}", { name: latch.by }),
    alarm: t("Alarm"),
    interlock: t("Interlock"),
    halt: t("Halt not delivered"),
  }[latch.kind];
  return h(
    ".notice.bad.latch",
    h("p", h("strong", title), latch.at && ` · ${moment(latch.at)}`, latch.reason && ` · ${latch.reason}`),
    isOperator() && form([], [resetChoice(device, latch)]),
  );
}

function series(device, property, spec) {
  const figure = plot(220);
  let samples = [];
  const newest = async (limit) => (await call("history", { device, property, limit })).series.reverse();

  async function load() {
    const last = samples.at(-1)?.at;
    const some = last ? await newest(30) : [];
    samples =
      some[0]?.at <= last
        ? [...samples, ...some.filter((each) => each.at > last)].slice(-MAX_POINTS)
        : await newest(1000);
    const line = samples.map((each) => [Date.parse(each.at), Number(each.value)]);
    figure.show({ title: property, yLabel: unit(spec.unit), isTime: true, layers: [{ line }] });
  }

  return { node: card(property, figure), load };
}

function history(device) {
  const [rows, images, previews] = [h(".stack"), h("div"), new Map()];
  const pages = [undefined];

  async function picture(file, at) {
    const unreadable = (error) => (error instanceof Refusal ? {} : Promise.reject(error));
    const { image } = previews.get(file.id) ?? (await call("view", { id: file.id }).catch(unreadable));
    return { file, at, image };
  }

  async function load() {
    const { actions, next_before: next } = await call("history", { device, before: pages.at(-1), limit: 15 });
    const turn = (number) => refresh(number > pages.length ? pages.push(next) : pages.pop());
    redraw(rows, [actions, next], () =>
      actions.length
        ? [actionTable(actions), pager(pages.length, next, turn)]
        : muted(t("Nothing has been done on it yet.")),
    );
    const files = actions.flatMap((each) => (each.artifacts ?? []).map((file) => [file, each.finished_at]));
    const shown = [];
    for (const each of files.filter(([file]) => file.media_type.startsWith("image/")).slice(0, IMAGES))
      shown.push(await picture(...each));
    previews.clear();
    for (const each of shown) previews.set(each.file.id, each);
    redraw(
      images,
      [...previews.keys()],
      () => shown.length > 0 && card(t("Images"), h(".images", shown.map(thumbnail))),
    );
  }

  return { node: card(t("History"), rows), images, load };
}

const thumbnail = ({ file, at, image }) =>
  h(
    "figure",
    image &&
      h("img", { src: `data:image/jpeg;base64,${image.data}`, alt: t("Image taken at {time}", { time: moment(at) }) }),
    h("figcaption.small", h("span.muted", moment(at)), artifactLink(file)),
  );

function boardConsole(device) {
  const screen = h("pre.terminal", { tabindex: 0, role: "log", "aria-label": t("Console") });
  let [settled, offset] = ["", -8000];

  // The last page still grows, so it is read again until a page follows it.
  async function load() {
    let page = { text: "" };
    try {
      for (let turns = 0; ; turns += 1) {
        page = await call("view", { id: `${device}/console`, offset });
        offset = page.next_offset ?? page.offset;
        if (page.next_offset == null) break;
        settled = (settled + page.text).slice(-MAX_CONSOLE_CHARS);
        if (turns === 8) [settled, offset] = [`${settled}\n…\n`, -8000];
        if (turns > 8) return;
      }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      [settled, offset, page] = ["", -8000, { text: "" }];
    }
    const following = screen.scrollTop + screen.clientHeight >= screen.scrollHeight - 24;
    redraw(screen, settled + page.text, (text) => text || t("The console is recorded while somebody holds the board."));
    if (following) screen.scrollTop = screen.scrollHeight;
  }

  return { node: card(t("Console"), screen), load };
}

const identity = (about) =>
  card(
    t("About"),
    facts([
      [t("Type"), about.type],
      [t("Vendor"), about.vendor],
      [t("Serial number"), about.serial],
      [t("Location"), about.location],
      [t("Run"), about.run && runLink(about.run.run_id)],
      [t("Interlocks"), about.interlocks.length > 0 && row(about.interlocks.map((each) => h("code", each.require)))],
      [t("On a stop"), about.stop.note],
    ]),
    about.notes && prose(about.notes),
  );

const experience = (about) =>
  card(
    t("Experience"),
    about.experience.length
      ? h(
          ".actions",
          about.experience.map((each) => folded(each.title, lesson(each))),
        )
      : muted(t("No lesson has been confirmed yet.")),
    about.experience_more > 0 && muted(t("{n} more are in its experience.md.", { n: about.experience_more })),
  );

const knowHow = (about) => about.know_how && card(t("Know-how"), prose(about.know_how));
