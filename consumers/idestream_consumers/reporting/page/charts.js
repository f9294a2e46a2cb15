// Draws the charts of a sheet with Plotly, from the data that charts.py prepares.
"use strict";

const drawCharts = (() => {
  const RULED_DRIFTS = 15; // with more, lines through the charts would hide them
  let style;
  const css = (name) => style.getPropertyValue(`--${name}`).trim();
  const colour = (index) => css(`colour${index}`);
  // Plotly reads tags in every text that it shows, and names come from the data.
  const plain = (text) => String(text).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  const wrapped = (text) => text.match(/\S.{0,44}(?=\s|$)|\S{1,45}/g).map(plain).join("<br>");

  function layout({ xaxis, yaxis, ...rest }) {
    const axis = { gridcolor: css("line"), zeroline: false, fixedrange: true };
    return {
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: "system-ui, sans-serif", size: 12, color: css("quiet") },
      hoverlabel: { bgcolor: css("card"), bordercolor: css("line"), align: "left", font: { color: css("text") } },
      margin: { l: 44, r: 8, t: 6, b: 24 },
      showlegend: false,
      uirevision: true,
      xaxis: { ...axis, ...xaxis },
      yaxis: { ...axis, ...yaxis },
      ...rest,
    };
  }

  // The frame that all charts along the stream share, with a triangle at each drift.
  function alongStream(line, traces, yaxis, more = {}) {
    const xaxis = {
      ...(line.dated ? { type: "date" } : { tickprefix: "row ", tickformat: "~s", hoverformat: ",d" }),
      range: [line.x[0], line.x.at(-1)].map(line.at),
      showgrid: false,
      automargin: true,
      ticks: "outside",
      tickcolor: css("line"),
    };
    const shapes = (line.drifts.length <= RULED_DRIFTS ? line.drifts : []).map(({ x }) => ({
      type: "line", x0: line.at(x), x1: line.at(x), yref: "paper", y0: 0, y1: 0.96, opacity: 0.45,
      line: { color: css("text"), width: 1, dash: "2px,2px" },
    }));
    const triangles = {
      x: line.drifts.map(({ x }) => line.at(x)),
      y: line.drifts.map(() => 0.975),
      yaxis: "y2",
      mode: "markers",
      cliponaxis: false,
      marker: { symbol: "triangle-down", size: 11, color: css("text") },
      hovertext: line.drifts.map(({ text }) => wrapped(text)),
      hoverinfo: "text",
    };
    const x = line.x.map(line.at);
    const frame = { xaxis, yaxis, shapes, yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true } };
    return [[...traces.map((trace) => ({ x, mode: "lines", ...trace })), triangles], layout({ ...frame, ...more })];
  }

  function dots({ x, y, ids, rows, colours, outliers }, size, opacity) {
    return {
      x, y, mode: "markers", hoverinfo: "text",
      marker: { color: colours.map(colour), symbol: outliers.map((is) => (is ? "x" : "circle")), size, opacity, line: { width: 0 } },
      hovertext: rows.map((row, i) => `row ${row.toLocaleString("en")}${ids?.[i] >= 0 ? `, cluster ${ids[i]}` : ""}`),
    };
  }

  const figures = {
    shares({ timeline }) {
      const bands = timeline.bands.map((band) => ({
        y: band.y, stackgroup: "all", fillcolor: colour(band.colour), line: { width: 0, shape: "hv" },
        text: plain(band.name), hoveron: "fills", hoverinfo: "text",
      }));
      return alongStream(timeline, bands, { range: [0, 1.07], tickformat: ".0%", dtick: 0.5 });
    },

    entropy({ timeline }) {
      const named = (name, i) => ({ name, y: timeline.entropy[i], hovertemplate: `${name} %{y:.3~g}<br>%{x}<extra></extra>` });
      const level = (name, i) => ({ ...named(name, i), connectgaps: true, line: { color: css(name), width: 1, shape: "hv" } });
      // Bars, because the model leaves a reading only now and then, and a line would stretch each peak.
      const width = timeline.x.map((x, i) => (timeline.x[i + 1] ?? x) - x);
      const peaks = { ...named("entropy", 0), type: "bar", offset: 0, width, marker: { color: css("accent") } };
      const traces = [peaks, level("warning", 1), level("alarm", 2)];
      const legend = { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", itemclick: false };
      const [data, frame] = alongStream(timeline, traces, { rangemode: "tozero", nticks: 4 }, { showlegend: true, legend });
      return [data.slice(0, traces.length), frame];
    },

    outliers({ timeline }) {
      const trace = { y: timeline.outliers, fill: "tozeroy", line: { color: css("accent"), width: 1.3, shape: "hv" }, hoverinfo: "x+y" };
      return alongStream(timeline, [trace], { rangemode: "nonnegative", tickformat: ".1~%", nticks: 4 });
    },

    scatter({ scatter }) {
      const { centres, earlier, latest } = scatter;
      const size = centres.numbered ? 22 : 6;
      const rings = {
        x: centres.x, y: centres.y, mode: centres.numbered ? "markers+text" : "markers", cliponaxis: false,
        text: centres.ids.map(String), textfont: { color: css("text"), size: 11 },
        marker: { size, color: css("card"), opacity: 0.9, line: { color: centres.colours.map(colour), width: size / 8 + 0.5 } },
        hovertemplate: "centre of cluster %{text}<extra></extra>",
      };
      const [xaxis, yaxis] = scatter.titles.map((names, i) => ({
        range: scatter.ranges[i], showticklabels: scatter.plain && names.length > 0, automargin: true,
        title: { text: (scatter.plain ? "" : "mostly ") + names.map(plain).join(", "), standoff: 6, font: { size: 11 } },
      }));
      const records = latest ? [dots(earlier, 5, 0.35), dots(latest, 7, 0.9)] : [];
      return [[...records, rings], layout({ xaxis, yaxis, margin: { l: 8, r: 8, t: 6, b: 8 } })];
    },

    grid({ grid }) {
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

    pace({ pace }) {
      const trace = { ...pace, mode: "lines", fill: "tozeroy", line: { color: css("accent"), width: 1.3 }, hoverinfo: "x+y" };
      const yaxis = { rangemode: "nonnegative", tickformat: "~s", hoverformat: ",d", nticks: 4 };
      return [[trace], layout({ xaxis: { ticksuffix: " s", showgrid: false, rangemode: "nonnegative" }, yaxis })];
    },
  };

  return (sheet) => {
    const data = JSON.parse(sheet.querySelector("#charts")?.textContent ?? "{}");
    style = getComputedStyle(document.documentElement);
    // Plotly would show a number of milliseconds in the browser's time zone, and records keep their own.
    if (data.timeline) data.timeline.at = (x) => (data.timeline.dated ? new Date(x).toISOString().slice(0, -1) : x);
    for (const chart of sheet.querySelectorAll("[data-chart]")) {
      Plotly.react(chart, ...figures[chart.dataset.chart](data), { displayModeBar: false, responsive: true });
    }
  };
})();
