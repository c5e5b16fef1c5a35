// Times are seconds from the trace's zero, which is `zero` seconds after 1970 if the trace has dates.
"use strict";

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];

const amount = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });

function unitOf(seconds) {
  if (seconds < 99.5) return [1, "s"];
  if (seconds < 99.5 * MINUTE) return [MINUTE, "min"];
  return seconds < 99.95 * HOUR ? [HOUR, "h"] : [DAY, "d"];
}

/** Rounded as in the tables. */
function duration(seconds) {
  const [unit, name] = unitOf(seconds);
  const decimals = unit === MINUTE ? 0 : 1;
  const digits = unit === 1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return `${(seconds / unit).toLocaleString("en", { roundingMode: "halfEven", ...digits })} ${name}`;
}

class Calendar {
  constructor(zero) {
    this.zero = zero;
  }

  day(time, year) {
    if (this.zero === null) return `day ${Math.floor(time / DAY) + 1}`;
    const format = { timeZone: "UTC", day: "numeric", month: "short", year };
    return new Date((this.zero + time) * 1000).toLocaleDateString("en-GB", format);
  }

  clock(time, withSeconds) {
    const sinceMidnight = ((Math.round(this.zero + time) % DAY) + DAY) % DAY;
    return new Date(sinceMidnight * 1000).toISOString().slice(11, withSeconds ? 19 : 16);
  }

  moment(time) {
    return `${this.day(Math.round(time), "numeric")}, ${this.clock(time, true)}`;
  }

  period([start, end]) {
    return `${this.moment(start)} to ${this.moment(end)}${this.zero === null ? "" : " UTC"}`;
  }

  /** Plotly's settings for about `count` ticks at round times. */
  ticks([start, end], count) {
    const least = (end - start) / count;
    const steps = [1, 5, 15, 30].flatMap((each) => [each, each * MINUTE]);
    steps.push(HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, Math.ceil(least / DAY) * DAY);
    const step = Math.min(...steps.filter((each) => each >= least));
    const first = Math.ceil((this.zero + start) / step) * step - this.zero;
    const tickvals = Array.from({ length: Math.floor((end - first) / step) + 1 }, (_, index) => first + index * step);
    const ticktext = tickvals.map((time, index) => {
      if (step >= DAY) return this.day(time);
      const isNewDay = index === 0 || this.day(time) !== this.day(time - step);
      return this.clock(time, step < MINUTE) + (isNewDay ? `<br>${this.day(time)}` : "");
    });
    return { tickvals, ticktext };
  }
}

/**
 * The mean amount that spans hold in each of `steps` equal parts of a period, for each of `groups` groups.
 * It takes one pass over the spans however long they are: whole steps are added as differences.
 */
function means(spans, [from, to], steps, amountOf, groups = 1, groupOf = () => 0) {
  const parts = Array.from({ length: groups }, () => new Float64Array(steps + 1));
  const differences = parts.map((each) => each.slice());
  const scale = steps / (to - from);
  for (let span = 0; span < spans.start.length; span++) {
    const start = Math.max(0, (spans.start[span] - from) * scale);
    const end = Math.min(steps, ((spans.end[span] ?? Infinity) - from) * scale);
    if (start >= end) continue;
    const [held, group, first, last] = [amountOf(span), groupOf(span), Math.floor(start), Math.floor(end)];
    differences[group][first] += held;
    differences[group][last] -= held;
    parts[group][first] -= held * (start - first);
    parts[group][last] += held * (end - last);
  }
  return parts.map((part, group) => {
    let whole = 0;
    return Array.from({ length: steps }, (_, step) => {
      whole += differences[group][step];
      return Math.max(0, Math.round((whole + part[step]) * 1e6) / 1e6);
    });
  });
}
