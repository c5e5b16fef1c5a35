// What the reader of a replay is looking at, which every chart follows.
"use strict";

const SHORTEST_ZOOM = 10;

/** The config, the times and the rows of nodes that the reader is looking at. */
class View {
  constructor(data) {
    this.data = data;
    this.calendar = new Calendar(data.zero);
    this.config = data.configs[0];
    this.allRows = [0, Math.max(1, data.nodes.length)];
    [this.times, this.rows] = [data.period, this.allRows];
    this.matches = null;
    this.outdated = new Set();
    this.isDrawing = false;
    /** Whom runs are coloured by: the first teams, then all other teams, then pods that are no jobs. */
    this.owners = data.teams.slice(0, TEAM_COLOURS.length).map((name, team) => ({ name, colour: TEAM_COLOURS[team] }));
    const rest = data.teams.length - TEAM_COLOURS.length;
    if (rest > 0) {
      const name = rest === 1 ? data.teams.at(-1) : `${amount(rest)} other teams`;
      this.owners.push({ name, colour: "#b4bdcb", isGrey: true });
    }
    if (this.config.runs.job.includes(null)) this.owners.push({ name: "already running", colour: "#8791a1" });
  }

  ownerOf(run) {
    const job = this.config.runs.job[run];
    return job === null ? this.owners.length - 1 : Math.min(this.data.jobs.team[job], TEAM_COLOURS.length);
  }

  /** Shows these ranges, or as near to them as there is anything. With none, it shows everything. */
  zoom = ({ times, rows } = { times: this.data.period, rows: this.allRows }) => {
    if (times) {
      const [first, last] = this.data.period;
      const length = Math.min(last - first, Math.max(SHORTEST_ZOOM, times[1] - times[0]));
      const start = Math.max(first, Math.min(last - length, (times[0] + times[1] - length) / 2));
      this.times = [start, start + length];
    }
    if (rows) {
      const top = Math.min(this.allRows[1] - 1, Math.max(0, Math.floor(Math.min(...rows))));
      this.rows = [top, Math.min(this.allRows[1], Math.max(top + 1, Math.ceil(Math.max(...rows))))];
    }
    return this.draw();
  };

  /** Notes for each job whether its name or its team has this text. */
  search(text) {
    const { jobs, teams } = this.data;
    const wanted = text.trim().toLowerCase();
    const has = (name) => name.toLowerCase().includes(wanted);
    this.matches = wanted ? jobs.name.map((name, job) => has(name) || has(teams[jobs.team[job]])) : null;
    const count = this.matches?.filter(Boolean).length;
    byId("found").textContent = wanted && `${amount(count)} of ${amount(jobs.name.length)} jobs${count ? "; Enter zooms in" : ""}`;
  }

  /** In the whole of a long trace, a short job is less than a pixel wide. */
  zoomToMatches() {
    const { runs, boxes } = this.config;
    let [start, end, top, bottom] = [Infinity, -Infinity, Infinity, -Infinity];
    boxes.run.forEach((run, box) => {
      if (!this.matches?.[runs.job[run]]) return;
      [start, end] = [Math.min(start, runs.start[run]), Math.max(end, runs.end[run] ?? this.data.period[1])];
      [top, bottom] = [Math.min(top, boxes.row[box]), Math.max(bottom, boxes.row[box] + 1)];
    });
    if (start > end) return;
    const around = (end - start) / 2;
    this.zoom({ times: [start - around, end + around], rows: [top - 3, bottom + 3] });
  }

  timeAxis(id) {
    const spike = { showspikes: true, spikemode: "across", spikethickness: -2, spikedash: "solid", spikecolor: MUTED };
    const ticks = this.calendar.ticks(this.times, Math.max(3, plotWidth(id) / 75));
    return { range: [...this.times], fixedrange: false, ...spike, ...ticks };
  }

  draw() {
    hideTooltip();
    byId("period").textContent = this.calendar.period(this.times);
    const [isFirst, isLast] = [0, 1].map((end) => Math.abs(this.times[end] - this.data.period[end]) < 1e-3);
    byId("earlier").disabled = isFirst;
    byId("later").disabled = isLast;
    byId("zoom-out").disabled = isFirst && isLast;
    return this.redraw(drawUse, drawBacklog, drawShares, drawNodes);
  }

  /** Draws one chart at a time, so that an older picture never lands on a newer, and hurried input is merged. */
  async redraw(...charts) {
    for (const draw of charts) this.outdated.add(draw);
    if (this.isDrawing) return;
    this.isDrawing = document.body.ariaBusy = true;
    for (const draw of this.outdated) {
      this.outdated.delete(draw);
      try {
        await draw(this);
      } catch (error) {
        reportError(error);
      }
    }
    this.isDrawing = document.body.ariaBusy = false;
  }
}
