// Plots, drawn at the width that they have, so that their text keeps its size on a phone.

import { fill, h, svg } from "./dom.js";
import { number, timeOfDay } from "./format.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [52, 14, 26, 42];
const TIME_STEPS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400];
const COLOURS = 6;

function axis(values, start, end, count, isTime) {
  let [low, high] = values.reduce(([a, b], each) => [Math.min(a, each), Math.max(b, each)], [Infinity, -Infinity]);
  const margin = isTime ? (high === low) * 1000 : 0.06 * (high - low) || 0.05 * Math.abs(high) || 1;
  [low, high] = [low - margin, high + margin];
  const least = (high - low) / count;
  const round = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(least)));
  const step = [...(isTime ? TIME_STEPS_S.map((each) => each * 1000) : []), ...round].find((each) => each >= least);
  const first = Math.ceil(low / step);
  const length = Math.min(count + 1, Math.floor(high / step) - first + 1);
  const place = (value) => Number((start + ((value - low) / (high - low)) * (end - start)).toFixed(1));
  return Object.assign(place, { ticks: Array.from({ length }, (_, n) => (first + n) * step) });
}

/** A point is x, y and perhaps one standard deviation of y. Bands and bars reach two. */
const reach = ([, y, deviation], side) => y + 2 * side * (deviation ?? 0);

function drawLayer({ line = [], marks = [], hollow = [] }, index, x, y) {
  const path = (points, side = 0) => points.map((each) => `${x(each[0])},${y(reach(each, side))}`).join(" ");
  const mark = (kind) => (each) => [
    each[2] > 0 && svg("path.whisker", { d: `M${x(each[0])} ${y(reach(each, -1))}V${y(reach(each, 1))}` }),
    svg(kind, { cx: x(each[0]), cy: y(each[1]), r: 3.5 }, svg("title", `${number(each[0])}, ${number(each[1])}`)),
  ];
  return svg(
    `g.series-${index % COLOURS}`,
    line[0]?.length > 2 && svg("polygon.band", { points: `${path(line, 1)} ${path(line.toReversed(), -1)}` }),
    line.length > 0 && svg("polyline", { points: path(line) }),
    marks.map(mark("circle")),
    hollow.map(mark("circle.hollow")),
  );
}

function draw({ title, xLabel, yLabel, isTime, whole, layers }, width, height) {
  const points = layers.flatMap((each) => [...(each.line ?? []), ...(each.marks ?? []), ...(each.hollow ?? [])]);
  if (!points.length) return null;
  const [right, bottom] = [width - RIGHT, height - (xLabel ? BOTTOM : 24)];
  const x = axis(
    points.map((each) => each[0]),
    LEFT,
    right,
    Math.max(3, Math.floor(width / (isTime ? 100 : 60))),
    isTime,
  );
  const y = axis(
    points.flatMap((each) => [reach(each, -1), reach(each, 1)]),
    bottom,
    TOP,
    6,
  );
  const label = (text, at, down, anchor) => svg("text", { x: at, y: down, "text-anchor": anchor }, text);
  const across = x.ticks.filter((each) => (whole ? Number.isInteger(each) : !isTime || x(each) < right - 14));
  return svg(
    "svg",
    { width, height, role: "img", "aria-label": title },
    y.ticks.map((each) => [
      svg("path.grid", { d: `M${LEFT} ${y(each)}H${right}` }),
      label(number(each), LEFT - 8, y(each) + 4, "end"),
    ]),
    across.map((each) => label(isTime ? timeOfDay(each) : number(each), x(each), bottom + 17, "middle")),
    svg("path.axis", { d: `M${LEFT} ${bottom}H${right}` }),
    label(xLabel, (LEFT + right) / 2, height - 4, "middle"),
    label(yLabel, 0, 12, "start"),
    layers.map((each, index) => drawLayer(each, index, x, y)),
  );
}

/** A figure whose `show` takes `{title, xLabel, yLabel, isTime, layers: [{name, line, marks, hollow}]}`. */
export function plot(height = 280) {
  const [area, legend] = [h(".area", { style: { height: `${height}px` } }), h("figcaption")];
  let shown = null;
  const paint = () => shown && area.clientWidth && fill(area, draw(shown, area.clientWidth, height));
  new ResizeObserver(paint).observe(area);
  const figure = h("figure.plot", area, legend);
  figure.show = (given) => {
    shown = given;
    fill(
      legend,
      given.layers.map((each, index) => each.name && h(`span.series-${index % COLOURS}`, each.name)),
    );
    paint();
    return figure;
  };
  return figure;
}
