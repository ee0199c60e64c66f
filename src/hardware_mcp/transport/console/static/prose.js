// Know-how and lessons, with their paragraphs, lists, tables and code. Links, images and HTML stay the text that they are.

import { h } from "./dom.js";
import { table } from "./ui.js";

const ITEM = /^\s*(?:[-*]|\d+\.) /;

function inline(text) {
  return text.split(/(`[^`]+`|\*\*[^*]+\*\*)/).map((part, index) => {
    if (index % 2 === 0) return part;
    return part.startsWith("`") ? h("code", part.slice(1, -1)) : h("strong", part.slice(2, -2));
  });
}

function block(text) {
  const lines = text.trim().split("\n");
  const rest = () => lines.length > 1 && block(lines.slice(1).join("\n"));
  if (/^#+ /.test(lines[0])) return [h("h3", inline(lines[0].replace(/^#+ /, ""))), rest()];
  if (/^[|:\s-]+$/.test(lines[1] ?? "") && lines.every((line) => line.startsWith("|"))) {
    const [names, , ...rows] = lines.map((line) =>
      line
        .replace(/^\||\|\s*$/g, "")
        .split("|")
        .map((cell) => cell.trim()),
    );
    return table(
      names.map((name) => name.replaceAll("`", "") || "–"),
      rows.map((cells) => cells.map(inline)),
    );
  }
  if (!ITEM.test(lines[0])) return h("p", inline(lines.join(" ")));
  const items = lines.join("\n").split(/\n(?=\s*(?:[-*]|\d+\.) )/);
  return h(
    /^\d/.test(lines[0]) ? "ol" : "ul",
    items.map((item) => h("li", inline(item.replace(ITEM, "")))),
  );
}

export function prose(text) {
  const parts = text.split(/^```.*$/m).map((part, index) => {
    if (index % 2) return h("pre", part.replace(/^\n|\n$/g, ""));
    return part
      .split(/\n\s*\n/)
      .filter((each) => each.trim())
      .map(block);
  });
  return h(".prose", parts);
}
