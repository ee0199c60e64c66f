// A run's steps in time, with a lane for each device, and their replay.

import { fill, h, redraw } from "../dom.js";
import { duration, reading, timeOfDay } from "../format.js";
import { t } from "../language.js";
import { button, deviceLink, input, muted, row, status, table } from "../ui.js";

const REPLAY_MS = 20_000;
const NOTCHES = 1000;

export function timeline() {
  const [lanes, scale, replay, scene, cursor] = [
    h(".lanes"),
    h(".scale.small.muted"),
    h("div"),
    h("div"),
    h(".cursor", { hidden: true }),
  ];
  const slider = input({ type: "range", min: 0, max: NOTCHES, value: NOTCHES, "aria-label": t("Time") });
  const [clock, play] = [h("span.time"), button(t("Replay"), toggle)];
  let [bars, devices, start, end, playing] = [[], [], 0, 0, null];

  function toggle() {
    playing = playing ? clearInterval(playing) : setInterval(advance, (5 * REPLAY_MS) / NOTCHES);
    if (playing && slider.valueAsNumber === NOTCHES) slider.value = 0;
    fill(play, playing ? t("Pause replay") : t("Replay"));
  }

  function advance() {
    slider.valueAsNumber += 5;
    showMoment();
    if (slider.valueAsNumber === NOTCHES || !slider.isConnected) toggle();
  }

  function showMoment() {
    const share = slider.valueAsNumber / NOTCHES;
    const at = start + share * (end - start);
    cursor.hidden = false;
    cursor.style.left = `${100 * share}%`;
    slider.ariaValueText = fill(clock, timeOfDay(at)).textContent;
    const lines = devices.map((device) => {
      const own = bars.filter((each) => each.device === device && each.from <= at);
      const read = Object.assign({}, ...own.filter((each) => each.to <= at).map((each) => each.readings));
      const readings = Object.entries(read).map(([name, each]) => `${name} ${reading(each)}`);
      return [device, own.findLast((each) => each.to > at)?.summary ?? "–", readings.join(" · ") || "–"];
    });
    redraw(scene, lines, () => table([t("Device"), t("Doing"), t("Last readings")], lines));
  }
  slider.addEventListener("input", showMoment);

  function bar(step) {
    const percent = (ms) => `${(100 * ms) / (end - start || 1)}%`;
    const style = { left: percent(step.from - start), width: percent(step.to - step.from) };
    return h(`span.${status(step.status)[0]}`, {
      style,
      class: step.name ? null : "waits",
      title: `${step.step}. ${step.summary}`,
    });
  }

  function lane(device) {
    const own = bars.filter((each) => each.device === device);
    const about = { role: "img", "aria-label": t("{n} steps", { n: own.length }) };
    return h(
      ".lane",
      h("span", device === t("Waiting") ? device : deviceLink(device)),
      h(".track", about, own.map(bar)),
    );
  }

  const node = h(".timeline.stack", h(".chart", lanes, h(".overlay", cursor)), scale, replay, scene);
  node.show = (steps, ended, now) => {
    bars = steps
      .filter((each) => each.commanded_at)
      .map((each) => {
        const from = Date.parse(each.commanded_at);
        const to = each.finished_at ? Date.parse(each.finished_at) : each.status === "running" ? now : from;
        return { ...each, device: each.device ?? t("Waiting"), from, to };
      });
    devices = [...new Set(bars.map((each) => each.device))];
    [start, end] = bars.reduce(([a, b], each) => [Math.min(a, each.from), Math.max(b, each.to)], [Infinity, 0]);
    redraw(lanes, [bars.length, end, bars.at(-1)?.status], () =>
      bars.length ? devices.map(lane) : muted(t("No step has begun.")),
    );
    fill(
      scale,
      bars.length > 0 &&
        [timeOfDay(start), duration((end - start) / 1000), timeOfDay(end)].map((each) => h("span", each)),
    );
    redraw(replay, ended && bars.length > 0, (offered) => offered && row(play, slider, clock));
  };
  return node;
}
