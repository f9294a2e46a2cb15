// Keeps the page in step with the run, and says when it is not.
"use strict";

(() => {
  const REFRESH_MS = 1000;
  const PATIENCE_MS = 3000; // the server answers for its status within a second
  const QUIET_SECONDS = 5; // without a record, after which that is said
  const SERVER_SHARE = 0.02; // of the run's time that refreshing may take
  const page = Math.random().toString(36).slice(2);
  const [status, pause] = ["status", "pause"].map((id) => document.getElementById(id));
  const title = document.title;
  const clock = (time) => new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hour12: false });
  const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
  let [paused, ended, asked, heard] = [false, false, 0, Date.now()];

  async function get(path, query, options) {
    const reply = await fetch(`${path}?${new URLSearchParams(query)}`, options);
    if (!reply.ok) throw new Error(reply.statusText);
    return reply;
  }

  function say(state, text) {
    document.body.dataset.state = state;
    status.textContent = text;
    document.title = state === "live" ? title : `${text} · ${title}`;
  }

  function age(seconds) {
    const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([least]) => seconds >= least);
    return `${Math.floor(seconds / length)} ${unit}`;
  }

  // Gives the milliseconds that the server spent.
  async function refresh() {
    const turn = ++asked;
    const reply = await get("sheet", sheets.query()).catch(() => null); // `watch` tells of that
    const html = await reply?.text().catch(() => null);
    if (!html || turn !== asked || ended || reply.headers.get("Idestream-Run") !== document.body.dataset.run) return 0;
    const sheet = document.createElement("template");
    sheet.innerHTML = html;
    sheets.show(sheet.content);
    return +reply.headers.get("Server-Timing").split("=")[1];
  }

  async function keepRefreshing() {
    while (!ended) {
      const idle = paused || document.hidden || document.querySelector(".dragcover"); // Plotly's, during a drag
      const cost = idle ? 0 : await refresh().catch(reportError);
      await sleep(Math.max(REFRESH_MS, (cost ?? 0) / SERVER_SHARE));
    }
  }

  const leave = () => get("status", { page, leaving: 1 }, { keepalive: true }).catch(() => {});

  async function listen() {
    const now = await (await get("status", { page }, { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
    heard = Date.now();
    if (now.run !== document.body.dataset.run) return location.reload();
    if (ended) return sleep(REFRESH_MS);
    if (now.state === "finished" || now.state === "stopped") {
      const final = await (await get("sheets", { of: sheets.wanted() })).text();
      ended = pause.hidden = true;
      await leave();
      sheets.keep(final);
      say(now.state, `${now.state === "finished" ? "Finished" : "Stopped early"} at ${clock(heard)}`);
    } else if (now.state === "not ready") say("waiting", "Not ready: restoring, or without its broker");
    else if (paused) say("waiting", "Paused");
    else if (now.quiet >= QUIET_SECONDS) say("waiting", `No records for ${age(now.quiet)}`);
    else say("live", "Live");
  }

  // It goes on after the end, since another run may take the address.
  async function watch() {
    for (;;) {
      // It asks twice, since a busy browser can miss an answer that came in time.
      await listen().catch(listen).catch(() => {
        if (!ended) say("lost", `Lost at ${clock(heard)}: these figures are old`);
        return sleep(REFRESH_MS);
      });
    }
  }

  pause.addEventListener("click", () => {
    paused = !paused;
    pause.textContent = paused ? "Resume" : "Pause";
  });
  addEventListener("pagehide", leave);
  sheets.onAsk(refresh);
  keepRefreshing();
  watch();
})();
