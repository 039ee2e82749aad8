"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const lists = document.getElementById("lists").children;
const choice = document.getElementById("choice");

// Shows only what concerns the node of this button, or with no button everything.
function choose(node) {
  const own = node?.dataset.lists.split(" ").flatMap((index) => lists[index].textContent.split(" "));
  const keys = new Set(own);
  for (const entry of all("[data-key]")) entry.hidden = !!node && !keys.has(entry.dataset.key);
  for (const card of all(".card")) {
    const findings = all("[data-key]", card);
    card.hidden = findings.length > 0 && findings.every((finding) => finding.hidden);
  }
  for (const old of all("[aria-pressed]")) old.removeAttribute("aria-pressed");
  node?.setAttribute("aria-pressed", "true");
  choice.hidden = !node;
  choice.querySelector("b").textContent = node?.textContent ?? "";
}

choice.querySelector("button").addEventListener("click", () => choose(null));
document.addEventListener("click", ({ target }) => {
  if (target.matches(".nodes button")) choose(target.hasAttribute("aria-pressed") ? null : target);
});
document.getElementById("search").addEventListener("input", ({ target }) => {
  for (const group of all(".group")) {
    const nodes = all("button", group);
    for (const node of nodes) node.hidden = !node.textContent.includes(target.value.trim());
    group.hidden = nodes.every((node) => node.hidden);
    group.open ||= target.value !== "";
  }
});

// A link that ends in #NODE opens on that node.
const linked = all(".nodes button").find((node) => `#${node.textContent}` === location.hash);
if (linked) choose(linked);
