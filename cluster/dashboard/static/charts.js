// The live charts of the run and compare pages.

import { $, api, element, keepUpdating, parameters, refreshParts, remember, showTrouble } from "./page.js";
import { KINDS, asText, figure } from "./plot.js";

const MOST_LEGEND_ENTRIES = 10;
const root = $("#charts");
const cards = new Map();
let shown = "";
let horizontal;
let latestRequest = 0;

function chooseHorizontal(charts) {
  const search = parameters();
  const last = Math.max(0, ...charts.flatMap((chart) => chart.lines.map((line) => line.x.at(-1))));
  const range = search.has("end") ? [search.get("start"), search.get("end")].map(Number) : [0, last * 1.02 || 1];
  const axis = search.get("x") ?? "seconds";
  if (axis !== "seconds") return { range, unit: 1, title: axis === "step" ? "learner steps" : "games played" };
  const span = range[1] - range[0];
  const [unit, name] = span > 18000 ? [3600, "hours"] : span > 300 ? [60, "minutes"] : [1, "seconds"];
  return { range, unit, title: `training time (${name})` };
}

function legend(chart) {
  if (chart.section !== "Results" || chart.lines.length > MOST_LEGEND_ENTRIES) return [];
  return chart.lines.map((line) => element("span", {},
    element("i", { className: `key ${line.kind} colour-${line.colour % 8}` }),
    line.label,
    element("small", {}, KINDS[line.kind].words + (line.low && line.runs === 1 ? ", 95% interval" : line.runs > 1 ? ", median and range" : "")),
  ));
}

/** On the page, the title and the legend stand outside the plot. */
function download({ data, layout }, chart, format) {
  const paper = getComputedStyle($(".card")).backgroundColor;
  const whole = {
    ...structuredClone(layout),
    title: { text: asText(chart.title) },
    margin: { ...layout.margin, t: 40 },
    showlegend: data.some((trace) => trace.name),
    paper_bgcolor: paper,
    plot_bgcolor: paper,
  };
  const filename = chart.metric.replace(/\W/g, "_");
  Plotly.downloadImage({ data, layout: whole }, { format, filename, width: 800, height: 450, scale: format === "png" ? 2 : 1 });
}

function makeCard(chart) {
  const plot = element("div", { className: "plot", role: "img", ariaLabel: `${chart.title}, in ${chart.unit}` });
  const keys = element("div", { className: "legend" });
  const title = element("h3", { title: chart.metric }, chart.title, chart.scale === "log" && element("small", {}, "log scale"));
  const downloads = element("span", { className: "downloads" }, ["svg", "png"].map((format) => element("button", {
    ariaLabel: `Download ${chart.title} as ${format.toUpperCase()}`,
    onclick: () => download(plot, chart, format),
  }, format.toUpperCase())));
  const card = element("figure", { className: "card" }, element("figcaption", {}, title, downloads, keys), plot);
  card.dataset.metric = chart.metric;
  return { card, plot, keys };
}

function layOut(charts) {
  for (const chart of charts) if (!cards.has(chart.metric)) cards.set(chart.metric, makeCard(chart));
  const sections = Map.groupBy(charts, (chart) => chart.section);
  root.replaceChildren(...[...sections].flatMap(([name, members]) => [
    element("h2", {}, name),
    element("div", { className: `plots ${name.toLowerCase()}` }, members.map((chart) => cards.get(chart.metric).card)),
  ]));
  if (!charts.length) root.append(element("p", { className: "card empty" }, "Charts appear with the first measurements."));
}

function zoom(change) {
  if (!("xaxis.range[0]" in change)) return;
  const [start, end] = [0, 1].map((side) => Number((change[`xaxis.range[${side}]`] * horizontal.unit).toPrecision(7)));
  changeView({ start, end });
}

async function draw(force = false) {
  const search = parameters();
  search.delete("run");
  search.delete("sweep");
  for (const name of JSON.parse(root.dataset.runs)) search.append("run", name);
  const request = ++latestRequest;
  const answer = await api(`charts?${search}`);
  const text = JSON.stringify(answer);
  // Redrawing would cancel a zoom that is being dragged.
  if (request !== latestRequest || (!force && (text === shown || $(".dragcover")))) return;
  shown = text;
  const { charts, events } = answer;
  horizontal = chooseHorizontal(charts);
  const isLaidOut = ({ metric }) => cards.get(metric)?.card.isConnected;
  if (!charts.length || !charts.every(isLaidOut)) layOut(charts);
  for (const chart of charts) {
    const { plot, keys } = cards.get(chart.metric);
    const isNew = !plot.data;
    keys.replaceChildren(...legend(chart));
    await Plotly.react(plot, figure(chart, events, horizontal));
    if (isNew) plot.on("plotly_relayout", zoom).on("plotly_doubleclick", () => changeView({ start: null, end: null }));
    await new Promise((resolve) => setTimeout(resolve));
    if (request !== latestRequest) return void (shown = "");
  }
  root.ariaBusy = "false";
}

function changeView(changes) {
  remember(changes);
  const search = parameters();
  $("#unzoom").hidden = !search.has("end");
  for (const input of $("#axis").elements) input.checked = input.value === (search.get("x") ?? "seconds");
  for (const link of document.querySelectorAll("[data-seeds]")) {
    search.set("seeds", link.dataset.seeds);
    link.search = search;
  }
  return draw(true).catch((error) => showTrouble(error.message));
}

$("#axis").addEventListener("change", ({ target }) => changeView({ x: target.value, start: null, end: null }));
$("#unzoom").addEventListener("click", () => changeView({ start: null, end: null }));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => changeView({}));

await changeView({});
keepUpdating(() => Promise.all([refreshParts(), draw()]), 2000);
