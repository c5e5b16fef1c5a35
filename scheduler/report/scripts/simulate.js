// The page of a simulation. Its data has, for each config, the nodes in the order of their tiles.
"use strict";

function request(resource, value) {
  if (!value) return "";
  const rounded = (number) => number.toLocaleString("en", { maximumFractionDigits: 3 });
  if (resource !== "memory") return rounded(resource === "cpu" ? value / 1000 : value);
  return value < 2 ** 30 ? `${rounded(value / 2 ** 20)} MiB` : `${rounded(value / 2 ** 30)} GiB`;
}

function showPods({ name, resources, pods }) {
  const dialog = document.querySelector("dialog");
  dialog.querySelector("h2").textContent = name;
  dialog.querySelector("thead").replaceChildren(element("tr", ...["pod", ...resources].map((each) => element("th", each))));
  const rows = pods.map(([pod, outcome, requests]) => {
    const title = element("th", element("div", pod), element("small", outcome));
    return element("tr", title, ...resources.map((each, index) => element("td", request(each, requests[index]))));
  });
  dialog.querySelector("tbody").replaceChildren(...(rows.length ? rows : [element("tr", element("td", "none"))]));
  dialog.showModal();
}

whenLoaded((configs) => {
  const tiles = configs.map((_, config) => [...document.querySelectorAll(`[data-config="${config}"] .node`)]);
  tiles.forEach((each, config) => {
    each.forEach((tile, node) => tile.addEventListener("click", () => showPods(configs[config][node])));
  });
  byId("close").addEventListener("click", () => document.querySelector("dialog").close());

  let chosen = 0;
  const search = () => {
    const wanted = byId("search").value.trim().toLowerCase();
    const has = (name) => name.toLowerCase().includes(wanted);
    const matches = configs[chosen].map(({ name, pods }) => has(name) || pods.some(([pod]) => has(pod)));
    tiles[chosen].forEach((tile, node) => tile.classList.toggle("dimmed", !matches[node]));
    byId("found").textContent = wanted && `${matches.filter(Boolean).length} of ${matches.length} nodes`;
  };
  byId("search").addEventListener("input", search);
  onConfigChosen((config) => {
    chosen = config;
    search();
  });
});
