// Makes Plotly's figures from the data that charts.py prepares.
// `view` is what the user has chosen: a `range` along the stream, one `group` to show alone, and a `feature`.
"use strict";

const charts = (() => {
  const RULED_MARKS = 15; // with more in view, lines through the charts would hide them
  const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const colour = (index) => css(`colour${index}`) || css("colour-1");
  // Plotly reads tags in every text that it shows, and names come from the data.
  const plain = (text) => String(text).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  const wrapped = (text) => text.match(/\S.{0,44}(?=\s|$)|\S{1,45}/g).map(plain).join("<br>");
  const percent = (share) => `${+(100 * share).toFixed(1)}%`;
  const count = (x) => x.toLocaleString("en");
  const shown = (view, id) => (view.group ?? id) === id;

  // Plotly would show a number of milliseconds in the browser's time zone, and records keep their own.
  const isDate = (kind) => kind === "local" || kind === "utc";
  const toAxis = (kind) => (x) => (isDate(kind) ? new Date(x).toISOString().slice(0, -1) : x);
  const fromAxis = (kind) => (x) => (isDate(kind) ? Date.parse(`${x.replace(" ", "T")}${x.length === 13 ? ":00" : ""}${x.length > 10 ? "Z" : ""}`) : x);

  function moment(kind, x) {
    if (!isDate(kind)) return kind === "rows" ? `row ${count(Math.floor(x))}` : `${count(x)} s`;
    return new Date(x).toISOString().slice(0, 19).replace("T", " ") + (kind === "utc" ? " UTC" : "");
  }

  function layout({ xaxis, yaxis, ...rest }) {
    const axis = { gridcolor: css("line"), zeroline: false, fixedrange: true };
    return {
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: "system-ui, sans-serif", size: 12, color: css("quiet") },
      hoverlabel: { bgcolor: css("card"), bordercolor: css("line"), align: "left", font: { color: css("text") } },
      margin: { l: 56, r: 12, t: 6, b: 24 },
      showlegend: false,
      xaxis: { ...axis, ...xaxis },
      yaxis: { ...axis, ...yaxis },
      ...rest,
    };
  }

  function timeAxis(kind, [from, to]) {
    const units = { rows: { tickprefix: "row ", tickformat: ",d" }, seconds: { ticksuffix: " s", tickformat: ",~f" } };
    return {
      ...(isDate(kind) ? { type: "date" } : { type: "linear", ...units[kind] }),
      title: { text: kind === "utc" ? "UTC" : "", standoff: 0, font: { size: 11 } },
      range: [from, to > from ? to : from + 1].map(toAxis(kind)),
      fixedrange: false, showgrid: false, automargin: true, tickangle: 0, ticks: "outside", tickcolor: css("line"),
    };
  }

  const rule = (x, line) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 0.96, line: { color: css("text"), width: 1, ...line } });

  // The frame that all charts along the stream share, with a triangle at the start of each change.
  function alongStream(stream, view, traces, yaxis, more = {}) {
    const range = view.range ?? stream.range;
    const at = toAxis(stream.kind);
    const marks = stream.marks.filter(({ x }) => x >= range[0] && x <= range[1]);
    const triangles = {
      x: marks.map(({ x }) => at(x)), y: marks.map(() => 0.975), yaxis: "y2", mode: "markers", cliponaxis: false,
      marker: { symbol: "triangle-down", size: 11, color: css("text") }, showlegend: false,
      hovertext: marks.map(({ text }) => wrapped(text)), hoverinfo: "text", meta: marks.map(({ id }) => id),
    };
    const shapes = (marks.length <= RULED_MARKS ? marks : []).map(({ x }) => ({ ...rule(at(x), { dash: "2px,2px" }), opacity: 0.45 }));
    const yaxis2 = { overlaying: "y", range: [0, 1], visible: false, fixedrange: true };
    return [[...traces, triangles], layout({ xaxis: timeAxis(stream.kind, range), yaxis, yaxis2, shapes, ...more })];
  }

  // Makes lines that hold a value over each stretch, and fall to nothing where no stretch is.
  function stepper({ from, to }, kind) {
    const corners = from.flatMap((x, i) => (to[i] === from[i + 1] ? [[x, i]] : [[x, i], [to[i], -1]]));
    const x = corners.map(([place]) => toAxis(kind)(place));
    return (values, line) => ({ x, y: corners.map(([, i]) => values[i] ?? 0), mode: "lines", hoverinfo: "skip", line: { shape: "hv", width: 0, ...line } });
  }

  const inView = (stream, view, values) => values.filter((_, i) => !view.range || (stream.line.to[i] >= view.range[0] && stream.line.from[i] <= view.range[1]));
  const bandsOf = (stream, view) => stream.line.bands.filter(({ id }) => shown(view, id));

  // A few glitches must not flatten the rest.
  function limits(values) {
    const sorted = Float64Array.from(values.filter((value) => value !== null)).sort();
    if (!sorted.length) return [0, 1];
    const [low, high] = [sorted[Math.floor(sorted.length * 0.01)], sorted[Math.ceil(sorted.length * 0.99) - 1]];
    const reach = high > low ? high - low : Infinity;
    return [Math.max(sorted[0], low - reach), Math.min(sorted.at(-1), high + reach)];
  }

  function valueAxis([low, high]) {
    const margin = (high - low || Math.abs(high) || 1) * 0.06;
    return { type: "linear", range: [low - margin, high + 2 * margin], nticks: 5, exponentformat: "SI", automargin: true };
  }

  // A trace for each group and symbol, since Plotly is slow to style points one by one.
  function dotTraces(dots, view, { x, y, label, symbol = () => null, style = () => "plain" }) {
    const styles = { plain: { size: 4.5, opacity: 0.8 }, faint: { size: 5, opacity: 0.35 }, bold: { size: 7, opacity: 0.9 } };
    const [traces, outliers] = [new Map(), new Set(dots.outliers)];
    dots.group.forEach((index, i) => {
      const group = dots.groups[index];
      if (y(i) === null || !shown(view, group.id)) return;
      const shape = symbol(i) ?? (outliers.has(i) ? "x" : "circle");
      const key = `${style(i)} ${shape} ${group.colour}`;
      if (!traces.has(key)) {
        const marker = { color: colour(group.colour), symbol: shape, line: { width: 0 }, ...styles[style(i)], ...(shape === "circle" ? {} : { size: 7 }) };
        traces.set(key, { x: [], y: [], hovertext: [], mode: "markers", hoverinfo: "text", marker });
      }
      const trace = traces.get(key);
      trace.x.push(x(i));
      trace.y.push(y(i));
      trace.hovertext.push([...label(i), `row ${dots.rows[i]}`, plain(group.name)].filter(Boolean).join("<br>"));
    });
    return [...traces.values()];
  }

  // One feature's values against time, and the axis that holds them.
  function measurements(dots, kind, view, { y, values = [] }, also = []) {
    const visible = y.filter((_, i) => !view.range || (dots.x[i] >= view.range[0] && dots.x[i] <= view.range[1]));
    const codes = values.length ? [...new Set(visible)].filter((code) => code !== null).sort((a, b) => a - b) : null;
    const bounds = codes ? [-0.3, codes.length - 0.7] : [...limits(visible), ...also];
    const [low, high] = [Math.min(...bounds), Math.max(...bounds)];
    const named = (value) => (codes ? plain(values[value] ?? "(other)") : String(value));
    const at = toAxis(kind);
    const traces = dotTraces(dots, view, {
      x: (i) => at(dots.x[i]),
      y: (i) => (y[i] === null ? null : codes ? codes.indexOf(y[i]) : Math.min(Math.max(y[i], low), high)),
      symbol: (i) => (codes ? null : y[i] > high ? "triangle-up" : y[i] < low ? "triangle-down" : null),
      label: (i) => [`<b>${named(y[i])}</b>`, kind !== "rows" && moment(kind, dots.x[i])],
    });
    const ticks = codes ? { tickvals: codes.map((_, i) => i), ticktext: codes.map(named), ticklabelstep: Math.ceil(codes.length / 12) } : {};
    return [traces, { ...valueAxis([low, high]), ...ticks }];
  }

  // A change in how two features move together shows only when one is drawn against the other.
  function link({ x, y, before, partner }) {
    const side = (name, ink, ...span) => ({ name, x: x.slice(...span), y: y.slice(...span), mode: "markers", marker: { color: ink, size: 4.5, opacity: 0.7 } });
    const legend = { orientation: "h", x: 0.5, xanchor: "center", y: 1, yanchor: "bottom" };
    const xaxis = { ...valueAxis(limits(x)), title: { text: plain(partner), standoff: 0, font: { size: 11 } } };
    return [[side("before", colour(0), 0, before), side("after", css("alarm"), before)], layout({ xaxis, yaxis: valueAxis(limits(y)), showlegend: true, legend })];
  }

  const figures = {
    shares(stream, view) {
      const step = stepper(stream.line, stream.kind);
      let top = stream.line.from.map(() => 0);
      const bands = bandsOf(stream, view).map((band) => {
        top = top.map((below, i) => below + band.y[i]);
        return { ...step(top), fill: "tonexty", fillcolor: colour(band.colour) };
      });
      return alongStream(stream, view, bands, { range: [0, 1.07], tickformat: ".0%", dtick: 0.5 });
    },

    feature(stream, view) {
      const { dots, series, first } = stream.features;
      const chosen = series.find(({ at }) => at === view.feature) ?? series.find(({ at }) => at === first);
      return alongStream(stream, view, ...measurements(dots, stream.kind, view, chosen));
    },

    outliers(stream, view) {
      const { outliers } = stream.line;
      const trace = { ...stepper(stream.line, stream.kind)(outliers), fill: "tozeroy", fillcolor: css("accent") };
      const top = Math.max(0.01, ...inView(stream, view, outliers)) * 1.12;
      return alongStream(stream, view, [trace], { range: [0, top], tickformat: ".1~%", nticks: 4 });
    },

    entropy(stream, view) {
      const step = stepper(stream.line, stream.kind);
      const [peaks, ...levels] = stream.line.entropy;
      const lines = ["warning", "alarm"].map((name, i) => {
        let last = 0; // the model leaves a reading only now and then
        return { ...step(levels[i].map((level) => (last = level ?? last)), { color: css(name), width: 1 }), name };
      });
      const area = { ...step(peaks), name: "entropy", fill: "tozeroy", fillcolor: css("accent") };
      const legend = { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", itemclick: false };
      return alongStream({ ...stream, marks: [] }, view, [area, ...lines], { rangemode: "tozero", nticks: 4 }, { showlegend: true, legend });
    },

    evidence(data) {
      if (data.partner) return link(data);
      const { kind, range, levels } = data;
      const at = toAxis(kind);
      const start = Math.min(Math.max(data.start, range[0]), range[1]);
      const end = Math.min(data.end ?? Infinity, range[1]);
      const [traces, yaxis] = data.dots
        ? measurements(data.dots, kind, {}, data, levels ?? [])
        : [[{ ...stepper(data, kind)(data.y), fill: "tozeroy", fillcolor: colour(7) }], { ...valueAxis([0, Math.max(...data.y, ...(levels ?? []))]), tickformat: ".0%" }];
      const level = (y, i) => ({ type: "line", x0: at([range[0], start][i]), x1: at([start, end][i]), y0: y, y1: y, line: { color: css("text"), width: 1.5 } });
      const after = { type: "rect", x0: at(start), x1: at(end), yref: "paper", y0: 0, y1: 1, layer: "below", fillcolor: css("alarm"), opacity: 0.08, line: { width: 0 } };
      const note = (text, xanchor) => ({ text: ` ${text} `, x: at(start), xanchor, yref: "paper", y: 1, yanchor: "bottom", showarrow: false, font: { size: 11 } });
      return [traces, layout({
        xaxis: { ...timeAxis(kind, range), nticks: 4 }, yaxis, margin: { l: 44, r: 12, t: 18, b: 24 }, uirevision: data.start,
        shapes: [after, { ...rule(at(start), { color: css("alarm") }), y1: 1 }, ...(levels ?? []).map(level)],
        annotations: [note("before", "right"), note("after", "left")],
      })];
    },

    scatter(scatter, view) {
      const { centres, dots } = scatter;
      const size = centres.numbered ? 22 : 6;
      const rings = {
        x: centres.x, y: centres.y, mode: centres.numbered ? "markers+text" : "markers", cliponaxis: false,
        text: centres.ids.map(String), textfont: { color: css("text"), size: 11 },
        marker: { size, color: css("card"), opacity: 0.9, line: { color: centres.colours.map(colour), width: size / 8 + 0.5 } },
        hovertemplate: "centre of %{text}<extra></extra>",
      };
      const [xaxis, yaxis] = scatter.titles.map((names, i) => ({
        range: scatter.ranges[i], showticklabels: scatter.plain && names.length > 0, automargin: true, fixedrange: false,
        title: { text: (scatter.plain ? "" : "mostly ") + names.map(plain).join(", "), standoff: 6, font: { size: 11 } },
      }));
      const style = (i) => (i < dots.x.length - scatter.latest ? "faint" : "bold");
      const records = dots ? dotTraces(dots, view, { x: (i) => dots.x[i], y: (i) => dots.y[i], label: () => [], style }) : [];
      return [[...records, rings], layout({ xaxis, yaxis, margin: { l: 8, r: 8, t: 6, b: 8 }, uirevision: true })];
    },

    grid(grid) {
      const sentiment = grid.kind === "sentiment";
      const inks = sentiment ? ["colour-negative", "colour-neutral", "colour-positive"] : ["page", "colour-positive"];
      const cells = {
        type: "heatmap", z: grid.z, xgap: 1, ygap: 1, showscale: false, hoverinfo: "text",
        colorscale: inks.map((ink, i) => [i / (inks.length - 1), css(ink)]),
        text: grid.notes.map((row) => row.map((notes) => notes.map(plain).join("<br>"))),
        ...(sentiment ? { zmin: -1, zmax: 1 } : {}),
      };
      const marks = {
        x: grid.marks.map(({ x }) => x), y: grid.marks.map(({ y }) => y), text: grid.marks.map(({ text }) => plain(text)),
        mode: "text", textfont: { color: css("text"), size: 10 }, hoverinfo: "skip",
      };
      const xaxis = { visible: false, range: [-0.5, grid.z[0].length - 0.5] };
      const yaxis = { visible: false, range: [grid.z.length - 0.5, -0.5] };
      return [[cells, marks], layout({ xaxis, yaxis, margin: { l: 0, r: 0, t: 4, b: 0 } })];
    },

    pace(pace) {
      const trace = { ...pace, mode: "lines", fill: "tozeroy", line: { color: css("accent"), width: 1.3 }, hoverinfo: "x+y" };
      const yaxis = { rangemode: "nonnegative", tickformat: "~s", hoverformat: ",d", nticks: 4 };
      return [[trace], layout({ xaxis: { ticksuffix: " s", showgrid: false, rangemode: "nonnegative" }, yaxis })];
    },
  };

  // What lies under the pointer in a chart of stretches, as lines of text. `height` is in the chart's own units.
  function reading(name, stream, view, x, height) {
    const { line, kind } = stream;
    const i = line ? line.from.findIndex((from, at) => from <= x && x < line.to[at]) : -1;
    const readings = {
      shares() {
        let top = 0;
        const band = bandsOf(stream, view).find(({ y }) => (top += y[i]) > height);
        return band && `${band.label}: ${percent(band.y[i])}`;
      },
      outliers: () => `${percent(line.outliers[i])} outliers`,
      entropy: () => line.entropy[0][i] !== null && `entropy ${line.entropy[0][i]}`,
    };
    const text = name in readings && (i < 0 ? "no records" : readings[name]());
    return text && `${moment(kind, x)}\n${text}`;
  }

  return { figures, reading, fromAxis };
})();
