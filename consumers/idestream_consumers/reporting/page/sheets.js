// Shows a sheet and answers the user. The sheets come from the page's own templates, or else from live.js.
"use strict";

const sheets = (() => {
  const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false };
  const PRINTED_CHANGES = 10; // with their charts; the rest are printed as lines
  const [main, saved, tip] = ["main", "#saved", "#tip"].map((selector) => document.querySelector(selector));
  const drawn = new WeakMap(); // by chart: all that it was last drawn from
  const wanted = () => location.hash.slice(1);
  let view = {};
  let stream = null; // the data of the charts along the stream
  let ask = () => {}; // for what the user has just opened or chosen

  // Make `old` equal to `fresh`, keeping what the user has done to it: a selection, a fold, a menu, a chart.
  function morph(old, fresh) {
    if (old.nodeType === Node.TEXT_NODE) return old.data !== fresh.data && (old.data = fresh.data);
    if (old.matches(".plot, select:focus")) return;
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
    }
    morphChildren(old, fresh);
  }

  function morphChildren(old, fresh) {
    const identity = (node) => `${node.nodeName} ${node.id ?? ""} ${node.dataset?.chart ?? ""}`;
    const spare = new Map();
    for (const node of [...old.childNodes].reverse()) {
      if (!spare.has(identity(node))) spare.set(identity(node), []);
      spare.get(identity(node)).push(node);
    }
    const nodes = [...fresh.childNodes].map((node) => {
      const match = spare.get(identity(node))?.pop();
      if (match) morph(match, node);
      return match ?? node;
    });
    [...spare.values()].flat().forEach(discard);
    let next = old.firstChild;
    for (const node of nodes) node === next ? (next = next.nextSibling) : old.insertBefore(node, next);
  }

  function discard(node) {
    node.querySelectorAll?.(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
    node.remove();
  }

  function draw(sheet = main, chosen = view) {
    const streamText = sheet.querySelector("#stream")?.textContent ?? "null";
    const data = JSON.parse(streamText);
    if (sheet === main) {
      if (data?.kind !== stream?.kind) delete view.range;
      stream = data;
    }
    const theme = getComputedStyle(document.body).color;
    for (const chart of sheet.querySelectorAll("[data-chart]")) {
      if (chart.closest("details:not([open])")) continue;
      const [plot, own] = chart.children;
      const source = [own?.textContent ?? streamText, JSON.stringify(chosen), theme, chart.clientWidth].join();
      if (drawn.get(plot) === source) continue;
      const [traces, layout] = charts.figures[chart.dataset.chart](own ? JSON.parse(own.textContent) : data, chosen);
      Plotly.react(plot, traces, { ...layout, width: chart.clientWidth, height: chart.clientHeight }, CONFIG);
      if (!drawn.has(plot)) listen(plot, !own);
      drawn.set(plot, source);
    }
    for (const button of sheet.querySelectorAll("[data-group]")) {
      button.ariaPressed = chosen.group === undefined ? null : String(+button.dataset.group === chosen.group);
    }
    for (const button of sheet.querySelectorAll("[data-zoom=all]")) button.disabled = !chosen.range;
    const menu = sheet.querySelector("#feature-menu");
    if (menu && chosen.feature !== undefined) menu.value = chosen.feature;
  }

  function listen(plot, isAlongStream) {
    plot.on("plotly_doubleclick", () => (isAlongStream ? choose({ range: undefined }) : Plotly.relayout(plot, { "xaxis.autorange": true })));
    if (!isAlongStream) return;
    plot.on("plotly_relayout", (moved) => {
      const range = [moved["xaxis.range[0]"], moved["xaxis.range[1]"]];
      if (!range.includes(undefined)) choose({ range: range.map(charts.fromAxis(stream.kind)) });
    });
    plot.on("plotly_click", ({ points: [{ data, pointNumber }] }) => data.meta && reveal(data.meta[pointNumber]));
  }

  function reveal(number) {
    const change = main.querySelector(`#change-${number}`) ?? main.querySelector("#more-changes");
    for (let fold = change; fold; fold = fold.parentElement.closest("details")) fold.open = true;
    change?.scrollIntoView({ block: "center" });
  }

  function choose(changes) {
    view = { feature: stream?.features?.first, ...view, ...changes }; // else a new change could bring another feature
    draw();
  }

  // The whole stream zooms towards its end, where the detail is, and a part of it towards its middle.
  function zoomedIn() {
    const [from, to] = view.range ?? stream.range;
    const step = (to - from) / 4;
    return to >= stream.range[1] ? [to - step, to] : [from + 1.5 * step, to - 1.5 * step];
  }

  function show(sheet) {
    morphChildren(main, sheet);
    draw();
  }

  function showSaved() {
    const templates = [...saved.children];
    const template = templates.find(({ dataset }) => dataset.key === wanted()) ?? templates[0];
    show(template.content.cloneNode(true));
  }

  function keep(html) {
    saved.innerHTML = html;
    ask = () => {};
    showSaved();
  }

  main.addEventListener("click", (event) => {
    const { group, zoom } = event.target.closest("button")?.dataset ?? {};
    if (group) choose({ group: view.group === +group ? undefined : +group });
    if (zoom) choose({ range: zoom === "in" ? zoomedIn() : undefined });
    // In a notebook's frame, following the link would load the notebook.
    if (event.target.matches("a")) {
      event.preventDefault();
      location.hash = event.target.getAttribute("href");
    }
  });
  main.addEventListener("change", ({ target }) => {
    target.blur();
    if (target.id === "partition-menu") return (location.hash = target.value);
    choose({ feature: +target.value });
    ask();
  });
  main.addEventListener("toggle", ({ target }) => target.open && (draw(), ask()), true);
  // Plotly would take a swipe for a zoom, and the page would not scroll. A tap still reaches it, as a click.
  main.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
  document.addEventListener("mousemove", ({ target, clientX, clientY }) => {
    const chart = target.matches?.(".nsewdrag") && stream && target.closest("[data-chart]");
    let text;
    if (chart) {
      const [box, [from, to]] = [target.getBoundingClientRect(), view.range ?? stream.range];
      const height = ((box.bottom - clientY) / box.height) * chart.firstChild.layout.yaxis.range[1];
      text = charts.reading(chart.dataset.chart, stream, view, from + ((clientX - box.left) / box.width) * (to - from), height);
    }
    tip.hidden = !text;
    tip.textContent = text || "";
    tip.style.translate = `${Math.min(clientX + 14, innerWidth - tip.offsetWidth - 20)}px ${clientY + 14}px`;
  });
  addEventListener("scroll", () => (tip.hidden = true));
  addEventListener("hashchange", () => {
    view = {};
    [...main.children].forEach(discard);
    scrollTo(0, 0);
    saved.children.length ? showSaved() : ask();
  });
  addEventListener("resize", () => draw());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => draw());

  // Paper gets a copy of every sheet, unfolded, and drawn at the paper's width and in its colours.
  addEventListener("beforeprint", () => {
    document.documentElement.classList.add("printing");
    const sources = saved.children.length ? [...saved.children].map(({ content }) => content) : [main];
    for (const source of sources) {
      const copy = document.body.appendChild(document.createElement("div"));
      copy.className = "sheet printed";
      copy.append(...source.cloneNode(true).childNodes);
      copy.querySelectorAll(".plot").forEach((plot) => plot.replaceChildren());
      copy.querySelectorAll("details.more").forEach((fold) => (fold.open = true));
      copy.querySelectorAll("details.change").forEach((fold, rank) => (fold.open = rank < PRINTED_CHANGES));
      draw(copy, {});
    }
  });
  addEventListener("afterprint", () => {
    document.querySelectorAll(".printed").forEach(discard);
    document.documentElement.classList.remove("printing");
    draw();
  });

  saved.children.length ? showSaved() : draw();
  return {
    show,
    keep,
    wanted,
    onAsk: (handler) => (ask = handler),
    query: () => ({ of: wanted(), feature: view.feature ?? "", open: [...main.querySelectorAll("details[open]")].map(({ id }) => id) }),
  };
})();
