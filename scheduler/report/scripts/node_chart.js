// Nodes against time. A shape for each run would be too slow with 100,000 of them, so the part in view is
// painted as a picture with one point for each pixel, and painted again after every zoom.
"use strict";

const [FREE, ABSENT] = [-1, -2];
const [FREE_COLOUR, ABSENT_COLOUR, DIMMED_COLOUR, WHITE] = ["#f3f5f8", "#59626f", "#dde1e8", "#ffffff"];
const HATCHING = "repeating-linear-gradient(135deg, #5d6878 0 2px, #fff 0 4px)";

/** The pixel of a CSS colour, mixed with some white. */
function pixelOf(colour, white = 0) {
  const channels = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16) * (1 - white) + 255 * white);
  return new Uint32Array(Uint8Array.from([...channels, 255]).buffer)[0];
}

/** For the middle of each pixel, the run that is there, or FREE or ABSENT. */
function runsByPixel({ runs, boxes, stays }, band, { times, rows }, width, height) {
  const found = new Int32Array(width * height).fill(ABSENT);
  const pixel = (value, [from, to], size) => Math.min(size, Math.max(0, Math.round(((value - from) / (to - from)) * size)));
  const fill = (value, start, end, top, bottom) => {
    const [left, right] = [pixel(start, times, width), pixel(end ?? Infinity, times, width)];
    if (left === right) return;
    for (let y = pixel(top, rows, height), last = pixel(bottom, rows, height); y < last; y++) {
      found.fill(value, y * width + left, y * width + right);
    }
  };
  stays.row.forEach((row, stay) => fill(FREE, stays.start[stay], stays.end[stay], row, row + 1));
  boxes.run.forEach((run, box) => {
    const row = boxes.row[box];
    fill(run, runs.start[run], runs.end[run], row + boxes.top[box] / band, row + boxes.bottom[box] / band);
  });
  return found;
}

function paint(found, width, height, rows, colourOf, isEvicted) {
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const shades = new Map();
  const shadesOf = (colour) => {
    if (!shades.has(colour)) shades.set(colour, [0, 0.45, 0.75].map((white) => pixelOf(colour, white)));
    return shades.get(colour);
  };
  const rowAt = (y) => Math.floor(rows[0] + ((y + 0.5) / height) * (rows[1] - rows[0]));
  const hasRoomForGaps = height / (rows[1] - rows[0]) >= 8;
  let [last, shade] = [null, null];
  for (let y = 0; y < height; y++) {
    if (hasRoomForGaps && rowAt(y) !== rowAt(y + 1)) {
      pixels.fill(pixelOf(WHITE), y * width, (y + 1) * width);
      continue;
    }
    for (let x = 0, at = y * width; x < width; x++, at++) {
      const run = found[at];
      if (run !== last) [last, shade] = [run, shadesOf(run >= 0 ? colourOf(run) : run === FREE ? FREE_COLOUR : ABSENT_COLOUR)];
      // A run gets a light edge where it is large enough to have colour left.
      const isEdge =
        (found[at + 1] !== run && found[at - 3] === run) || (found[at + width] !== run && found[at - 3 * width] === run);
      pixels[at] = shade[run < 0 ? 0 : isEvicted[run] && (x + y) % 5 < 2 ? 2 : isEdge ? 1 : 0];
    }
  }
  const canvas = Object.assign(element("canvas"), { width, height });
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  return canvas.toDataURL();
}

function describeRun({ data, calendar, config }, run, node) {
  const { start, end, gpus, job, restarts, evicted } = config.runs;
  const isFirst = job[run] !== null && restarts[run] === 0;
  const facts = {
    team: job[run] !== null && data.teams[data.jobs.team[job[run]]],
    node,
    GPUs: gpus[run] > 0 && gpus[run].toLocaleString("en"),
    waited: isFirst && duration(start[run] - config.submit[job[run]]),
    "estimated start": isFirst && config.estimate[job[run]] !== null && calendar.moment(config.estimate[job[run]]),
    [restarts[run] ? "started again" : "started"]: calendar.moment(start[run]),
    [evicted[run] ? "evicted after" : "ran for"]: end[run] === null ? "ever" : duration(end[run] - start[run]),
  };
  return {
    title: job[run] === null ? "A pod that had a node already" : data.jobs.name[job[run]],
    rows: Object.entries(facts).flatMap(([name, value]) => (value ? [{ name, value }] : [])),
  };
}

function drawNodes(view) {
  const { data, config, times, rows, owners, matches } = view;
  const plotHeight = Math.min(Math.max(60, data.nodes.length * 32), isNarrow() ? 360 : 576);
  byId("nodes").style.height = `${plotHeight + margin().t + margin().b}px`;
  const sharpness = isNarrow() ? 2 : 1;
  const [width, height] = [plotWidth("nodes") * sharpness, plotHeight * sharpness];
  const found = runsByPixel(config, data.band, view, width, height);

  const colourOf = (run) => {
    const { colour, isGrey } = owners[view.ownerOf(run)];
    if (!matches) return colour;
    return !matches[config.runs.job[run]] ? DIMMED_COLOUR : isGrey ? INK : colour;
  };
  showLegend("nodes", [
    ...owners,
    ...(config.runs.evicted.includes(1) ? [{ name: "evicted", colour: HATCHING }] : []),
    { name: "free", colour: FREE_COLOUR },
    ...(found.includes(ABSENT) ? [{ name: "node absent", colour: ABSENT_COLOUR }] : []),
  ]);

  const step = Math.ceil(((rows[1] - rows[0]) * 18) / plotHeight);
  const named = data.nodes.map((_, row) => row).filter((row) => row % step === 0 && row >= rows[0] && row < rows[1]);
  const [dx, dy] = [(times[1] - times[0]) / width, (rows[1] - rows[0]) / height];
  const source = paint(found, width, height, rows, colourOf, config.runs.evicted);
  const layout = {
    hovermode: false,
    dragmode: "zoom",
    xaxis: { ...view.timeAxis("nodes"), showgrid: false, showspikes: false },
    yaxis: {
      range: [rows[1], rows[0]],
      fixedrange: false,
      scaleanchor: false,
      showgrid: false,
      tickvals: named.map((row) => row + 0.5),
      ticktext: named.map((row) => label(data.nodes[row], isNarrow() ? 8 : 11)),
    },
  };
  const describe = (x, y) => {
    const [column, line] = [Math.floor(x * width), Math.floor(y * height)];
    const [run, node] = [found[line * width + column], data.nodes[Math.floor(rows[0] + (line + 0.5) * dy)]];
    if (run >= 0) return describeRun(view, run, node);
    const moment = view.calendar.moment(times[0] + column * dx);
    return node && { title: node, rows: [{ name: run === FREE ? "free" : "absent", value: moment }] };
  };
  const trace = { type: "image", source, x0: times[0] + dx / 2, dx, y0: rows[0] + dy / 2, dy };
  return plot("nodes", [trace], layout, describe, view.zoom);
}
