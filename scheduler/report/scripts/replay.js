// The page of a replay: the charts over time, the charts of waits, and the controls.
"use strict";

const PAPER_WIDTH = 700;

const stepsOf = (id) => Math.ceil(plotWidth(id) / 4);
const configColour = (number) => CONFIG_COLOURS[number % CONFIG_COLOURS.length];

/** Each series has a name, a colour, its values in equal steps, and more of Plotly's settings in `style`. */
function drawOverTime(view, id, series, suffix = "") {
  const [start, end] = view.times;
  const step = (end - start) / stepsOf(id);
  const traces = series.map(({ colour, values, style }) => ({
    mode: "lines",
    x0: start + step / 2,
    dx: step,
    y: values,
    line: { color: colour, width: 1.5 },
    ...style,
  }));
  const describe = (x) => {
    const index = Math.floor(x * series[0]?.values.length);
    const rows = series.map((each) => ({ ...each, value: amount(each.values[index]) + suffix }));
    return rows.length && { title: `Mean of ${duration(step)} from ${view.calendar.moment(start + index * step)}`, rows };
  };
  showLegend(id, series.length > 1 || id === "shares" ? series : []);
  const yaxis = { rangemode: "tozero", autorangeoptions: { include: 1, minallowed: 0 }, ticksuffix: suffix, nticks: 6, tickformat: ",~g" };
  return plot(id, traces, { xaxis: view.timeAxis(id), yaxis }, describe, view.zoom);
}

function forEachConfig({ data }, name, valuesOf) {
  const isAlone = data.configs.length === 1;
  return data.configs.map((config, number) => ({
    name: isAlone ? name : config.label,
    colour: configColour(number),
    values: valuesOf(config),
    style: { fill: "tozeroy", fillcolor: configColour(number) + (isAlone ? "30" : "10") },
  }));
}

/** A run counts for its GPUs, or for one job in a cluster without GPUs. */
const weightOf = ({ data }, runs) => (data.hasGpus ? (run) => runs.gpus[run] : () => 1);

function capacityOf({ config: { stays }, times }, id) {
  return means(stays, times, stepsOf(id), (stay) => stays.gpus[stay])[0];
}

function drawUse(view) {
  const used = ({ runs }) => means(runs, view.times, stepsOf("use"), weightOf(view, runs))[0];
  const series = forEachConfig(view, view.data.hasGpus ? "in use" : "running", used);
  const style = { line: { color: MUTED, width: 1, dash: "dot" } };
  if (view.data.hasGpus) series.push({ name: "in the cluster", colour: MUTED, values: capacityOf(view, "use"), style });
  return drawOverTime(view, "use", series);
}

function drawBacklog(view) {
  const waiting = ({ backlog }) => means(backlog, view.times, stepsOf("backlog"), () => 1)[0];
  return drawOverTime(view, "backlog", forEachConfig(view, "waiting", waiting));
}

function drawShares(view) {
  const { data, owners, config: { runs } } = view;
  const capacity = capacityOf(view, "shares");
  const share = (gpus, step) => (capacity[step] ? (100 * gpus) / capacity[step] : 0);
  const used = means(runs, view.times, stepsOf("shares"), weightOf(view, runs), owners.length, (run) => view.ownerOf(run));
  const series = owners.map((owner, number) => ({
    ...owner,
    values: data.hasGpus ? used[number].map(share) : used[number],
    style: { stackgroup: "teams", fillcolor: owner.colour, line: { width: 0 } },
  }));
  return drawOverTime(view, "shares", series, data.hasGpus ? "%" : "");
}

function drawWaits({ data: { waits, configs } }, id) {
  const { sizes, [id]: values } = waits;
  const series = configs.map(({ label }, number) => ({ name: label, colour: configColour(number), waits: values[number] }));
  const text = (wait) => (wait === null ? "none started" : duration(wait));
  const traces = series.map(({ colour, waits }) => ({
    type: "bar",
    orientation: "h",
    x: waits.map((wait) => wait ?? 0),
    y: sizes,
    text: waits.map(text),
    textposition: "outside",
    constraintext: "none",
    cliponaxis: false,
    marker: { color: colour, cornerradius: 3 },
  }));
  showLegend(id, configs.length > 1 ? series : []);
  byId(id).style.height = `${sizes.length * (configs.length * 18 + 12) + 8}px`;
  const layout = {
    hovermode: false,
    margin: { ...margin(), l: 84, r: 56, b: 0 },
    xaxis: { visible: false, range: [0, Math.max(1, ...values.flat())] },
    yaxis: { type: "category", autorange: "reversed", showgrid: false },
  };
  return plot(id, traces, layout);
}

whenLoaded((data) => {
  const view = new View(data);
  const waitCharts = (data.waits.sizes.length ? ["mean", "p95"] : []).map((id) => () => drawWaits(view, id));
  const drawAll = () => Promise.all([view.draw(), view.redraw(...waitCharts)]);
  // Where each button puts the start and the end, in lengths of the present view from its start.
  const moves = { earlier: [-0.5, 0.5], later: [0.5, 1.5], "zoom-in": [0.25, 0.75], "zoom-out": [-0.5, 1.5] };
  for (const [id, ends] of Object.entries(moves)) {
    byId(id).addEventListener("click", () => {
      const [start, end] = view.times;
      view.zoom({ times: ends.map((part) => start + part * (end - start)) });
    });
  }
  byId("reset").addEventListener("click", () => view.zoom());
  byId("search").addEventListener("input", ({ target }) => {
    view.search(target.value);
    view.redraw(drawNodes);
  });
  byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && view.zoomToMatches());
  onConfigChosen((number) => {
    view.config = data.configs[number];
    view.draw();
  });
  for (const kind of ["scroll", "pointerdown"]) addEventListener(kind, hideTooltip);
  // The charts keep their width on paper, so the page is scaled to fit around them.
  const { style } = document.body;
  addEventListener("beforeprint", () => {
    const width = document.body.offsetWidth;
    [style.width, style.zoom] = [`${width}px`, Math.min(1, PAPER_WIDTH / width)];
  });
  addEventListener("afterprint", () => (style.width = style.zoom = ""));
  // A phone's height changes as it scrolls, and only the width matters.
  let width = innerWidth;
  addEventListener("resize", () => width !== (width = innerWidth) && drawAll());
  return drawAll();
});
