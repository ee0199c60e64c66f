// All that waits for a person.

import { call, Refusal } from "../api.js";
import { fill, h, redraw } from "../dom.js";
import { t } from "../language.js";
import { isOperator } from "../live.js";
import { button, empty, heading, muted, notice, problem, rest, toast, unreached } from "../ui.js";
import { itemCard, policyCard } from "./inbox-items.js";

/** Keeps a card for each item. What has been typed into one stays, and new ones come last, so that little moves. */
export function inboxList() {
  const node = h(".stack");
  const cards = new Map();
  node.show = (items) => {
    const before = [...cards.values()].map((each) => each.firstChild);
    for (const [id, card] of cards) if (!items.some((item) => item.id === id)) cards.delete(id) && card.remove();
    for (const item of items) {
      if (!cards.has(item.id)) cards.set(item.id, node.appendChild(h("div", { "data-item": item.id })));
      const { message, ...lasting } = item;
      redraw(cards.get(item.id), item.approval || item.record || item.instruction ? lasting : item, () =>
        itemCard(item),
      );
    }
    // A click that was aimed at one card must not land on another that has taken its place.
    if (before.some((card) => !card.isConnected)) rest(node.parentNode);
    return cards;
  };
  return node;
}

export function inboxPage(linked) {
  const [gone, waitingItems, policy, foot] = [h("div"), inboxList(), h("div"), h("div")];
  let [count, changed] = [null, false];

  const showFoot = () =>
    redraw(foot, [count, changed], () => {
      if (count?.missing.length) return h(".stack", unreached(count.missing));
      if (count?.hidden) return muted(t("{n} more wait behind these.", { n: count.hidden }));
      return count?.shown === 0 && !changed && empty(t("Nothing waits for you."));
    });

  // Reading all the lab's files is work, so it is done on arrival and on request.
  async function compare(asked) {
    try {
      const found = await call("apply", {}, 300);
      changed = found.changes.length > 0;
      redraw(policy, found, () => changed && policyCard(found, compare));
      if (asked && !changed) toast(t("The files agree with the policy in force."));
    } catch (error) {
      changed = error instanceof Refusal;
      redraw(
        policy,
        error.message,
        () => changed && h(".card", h("h2", t("The lab's files cannot be applied")), problem(error)),
      );
    }
    rest(policy);
    showFoot();
  }

  async function load() {
    const { items, total, unreached: missing = [] } = await call("inbox");
    const tall = waitingItems.offsetHeight;
    const card = waitingItems.show(items).get(linked);
    if (waitingItems.offsetHeight !== tall) rest(policy);
    if (linked && !card) fill(gone, notice("idle", t("The item in your link no longer waits.")));
    card?.classList.add("linked");
    card?.scrollIntoView();
    [linked, count] = [null, { shown: items.length, hidden: total - items.length, missing }];
    showFoot();
  }

  if (isOperator()) compare();
  const again = isOperator() && button(t("Check the lab's files"), () => compare(true));
  return { node: [heading(t("Inbox"), again), gone, h(".stack", waitingItems, policy), foot], load, every: 5000 };
}
