// Plotly draws the charts. It reads its labels as HTML, so legends and tooltips are the page's own.
"use strict";

const TEAM_COLOURS = ["#3f7cdb", "#f0a03c", "#35a98a", "#e2645f", "#9473d6", "#58bfdd", "#d97fb8", "#a3b845", "#a8795a"];
const CONFIG_COLOURS = ["#2f6bd8", "#e8812a", "#1f9d78", "#b8479b", "#6b58c9", "#8a6d3b"];
const [INK, MUTED, GRID] = ["#1b2330", "#5d6878", "#e9ecf1"];

const isNarrow = () => innerWidth <= 720;
const margin = () => ({ l: isNarrow() ? 56 : 84, r: isNarrow() ? 6 : 16, t: 8, b: 36, autoexpand: false });
const plotWidth = (id) => Math.max(50, byId(id).clientWidth - margin().l - margin().r);

/** A name as a label for Plotly: its last characters, which tell names apart, with no markup. */
function label(name, most) {
  const characters = [...name];
  const short = characters.length > most ? `…${characters.slice(1 - most).join("")}` : name;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function keyed({ name, colour }) {
  const swatch = Object.assign(element("i"), { className: "swatch" });
  swatch.style.background = colour;
  return element("span", ...(colour ? [swatch] : []), element("bdi", name));
}

function showLegend(id, entries) {
  byId(`${id}-legend`).replaceChildren(...entries.map(keyed));
}

function isTouchScreen() {
  return matchMedia("(pointer: coarse)").matches;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

function showTooltip({ clientX, clientY }, { title, rows }) {
  const tooltip = byId("tooltip");
  const lines = rows.map((row) => element("div", keyed(row), element("bdi", row.value)));
  tooltip.replaceChildren(element("b", title), ...lines);
  tooltip.hidden = false;
  const beside = (pointer, size, room) => Math.max(8, pointer + 14 + size < room ? pointer + 14 : pointer - 14 - size);
  tooltip.style.left = `${beside(clientX, tooltip.offsetWidth, document.documentElement.clientWidth)}px`;
  tooltip.style.top = `${beside(clientY, tooltip.offsetHeight, innerHeight)}px`;
}

/** Shows tooltips under a mouse, and for a tap. */
function followPointer(chart) {
  const point = (event) => {
    const [box, { l, r, t, b }] = [chart.getBoundingClientRect(), chart.layout.margin];
    const x = (event.clientX - box.left - l) / (box.width - l - r);
    const y = (event.clientY - box.top - t) / (box.height - t - b);
    const description = !event.buttons && [x, y].every((part) => part >= 0 && part < 1) && chart.describe(x, y);
    if (description) showTooltip(event, description);
    else hideTooltip();
  };
  chart.addEventListener("pointermove", point);
  chart.addEventListener("pointerup", point);
  chart.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && hideTooltip());
}

/**
 * Draws or redraws a chart. `describe` gives the tooltip, if any, at some part of the plot's width and height.
 * `onZoom` is told the ranges that the reader has dragged out, or nothing after a double click.
 */
async function plot(id, traces, { xaxis, yaxis, ...layout }, describe, onZoom) {
  const chart = byId(id);
  const isNew = !chart.layout;
  chart.describe = describe;
  const axis = { gridcolor: GRID, zeroline: false, ticks: "", fixedrange: true };
  await Plotly.react(
    chart,
    traces.map((trace) => ({ hoverinfo: "none", ...trace })),
    {
      width: chart.clientWidth,
      height: chart.clientHeight,
      margin: margin(),
      font: { family: getComputedStyle(chart).fontFamily, size: isNarrow() ? 11 : 12, color: MUTED },
      showlegend: false,
      hovermode: "x",
      // On a touch screen a drag scrolls the page, unless a chart asks for it.
      dragmode: onZoom && !isTouchScreen() ? "zoom" : false,
      xaxis: { ...axis, tickangle: 0, ...xaxis },
      yaxis: { ...axis, ticklabelstandoff: 6, ...yaxis },
      ...layout,
    },
    { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false },
  );
  if (!isNew) return;
  if (describe) followPointer(chart);
  if (!onZoom) return;
  // Plotly would take two taps anywhere for a double click, and even one that the browser repeats as a click.
  chart.on("plotly_doubleclick", () => isTouchScreen() || onZoom());
  chart.on("plotly_relayout", (change) => {
    const range = (name) => (`${name}.range[0]` in change ? [0, 1].map((end) => change[`${name}.range[${end}]`]) : null);
    if (range("xaxis") || range("yaxis")) onZoom({ times: range("xaxis"), rows: range("yaxis") });
  });
}
