// Shows the sheet that the address names: from the server every second, or from the report's own templates.
"use strict";

(() => {
  const REFRESH_MS = 1000;
  const main = document.querySelector("main");
  const live = document.body.dataset.live === "true";
  const wanted = () => location.hash.slice(1);
  let sources = new Map(); // each part's HTML as it came, before a chart was drawn into it
  let paused = false;

  // Parts that have not changed stay in place, so that a selection or an open list survives.
  function show(sheet) {
    const parts = [...sheet.children];
    const fresh = new Map(parts.map((part) => [part.id, part.outerHTML]));
    for (const old of [...main.children].filter(({ id }) => !fresh.has(id))) {
      old.querySelectorAll("[data-chart]").forEach((chart) => Plotly.purge(chart));
      old.remove();
    }
    parts.forEach((part, position) => {
      const old = document.getElementById(part.id);
      if (!old) return main.insertBefore(part, main.children[position] ?? null);
      if (sources.get(part.id) === fresh.get(part.id)) return;
      const scrolled = old.querySelector(".scrolls")?.scrollTop;
      part.querySelector("[data-chart]")?.replaceWith(old.querySelector("[data-chart]"));
      old.replaceWith(part);
      if (scrolled) part.querySelector(".scrolls").scrollTop = scrolled;
    });
    sources = fresh;
    drawCharts(main);
  }

  function setStatus(state) {
    const status = document.getElementById("status");
    status.dataset.state = status.textContent = state;
  }

  async function refresh() {
    const key = wanted();
    const sheet = document.createElement("template");
    try {
      const reply = await fetch(`sheet?of=${encodeURIComponent(key)}`);
      if (!reply.ok) throw new Error(reply.statusText);
      sheet.innerHTML = await reply.text();
    } catch {
      return setStatus("not connected");
    }
    if (key !== wanted()) return;
    show(sheet.content);
    setStatus(paused ? "paused" : document.getElementById("choice").dataset.ready === "true" ? "live" : "not ready");
  }

  async function keepRefreshing() {
    if (!paused && !document.hidden) await refresh().catch(reportError);
    setTimeout(keepRefreshing, REFRESH_MS);
  }

  function showSaved() {
    const template = document.getElementById(`sheet.${wanted()}`) ?? document.querySelector("template");
    template ? show(template.content.cloneNode(true)) : drawCharts(main);
  }

  addEventListener("hashchange", live ? refresh : showSaved);
  main.addEventListener("change", (event) => (location.hash = event.target.value));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(main));
  document.getElementById("pause")?.addEventListener("click", (event) => {
    paused = !paused;
    event.target.textContent = paused ? "Resume" : "Pause";
    refresh();
  });
  live ? keepRefreshing() : showSaved();
})();
