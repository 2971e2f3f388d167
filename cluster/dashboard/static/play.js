import { $, api, element, formatNumber, remember, showTrouble } from "./page.js";

const MOST_OPTIONS_LISTED = 9;
const MEASURES = [["prior", "Prior"], ["search", "Search"], ["action_value", "Action value"]];
const STONES = {
  tic_tac_toe: ["X", "O"],
  connect_four: ["red", "yellow"],
  hex: ["blue, joining top and bottom", "orange, joining left and right"],
  othello: ["black", "white"],
};

const setup = $("#setup");
let game;

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const strength = (option) => option.search ?? option.prior ?? option.action_value;
const share = (option) => option.search ?? option.prior ?? option.played;

async function whileBusy(request) {
  if (game && $("#game").ariaBusy === "true") return;
  $("#game").ariaBusy = "true";
  try {
    await request();
    showTrouble(null);
    show();
  } catch (error) {
    showTrouble(error.message);
  }
  $("#game").ariaBusy = "false";
}

function start() {
  const fields = Object.fromEntries(new FormData(setup));
  remember(fields);
  return whileBusy(async () => (game = await api("games", { run: setup.dataset.run, ...fields })));
}

function play(action) {
  return whileBusy(async () => (game.view = await api(`games/${game.id}/moves`, { action })));
}

function drawBoard({ kind, cells, actions }, options, lastAction) {
  const drops = kind === "connect_four";
  const rows = cells.map((stones, row) => element("div", { className: "row" }, stones.map((stone, column) => {
    const action = actions[row][column];
    const option = options.get(action);
    const lands = option && !stone && (!drops || (cells[row + 1]?.[column] ?? 1) > 0);
    const isLast = stone && action === lastAction && (!drops || !cells[row - 1]?.[column]);
    const cell = element(lands ? "button" : "div", {
      className: `cell stone-${stone}${isLast ? " latest" : ""}`,
      ariaLabel: `row ${row + 1}, column ${column + 1}: ${stone ? STONES[kind][stone - 1].split(",")[0] : "empty"}`,
      onclick: option ? () => play(action) : null,
    });
    if (!lands) return Object.assign(cell, { role: "img" });
    cell.dataset.action = action;
    cell.title = option.name;
    cell.style.setProperty("--share", share(option));
    if (share(option) >= 0.005) cell.append(element("span", { className: "advice" }, percent(share(option))));
    return cell;
  })));
  if (drops) rows.push(element("div", { className: "row labels", ariaHidden: "true" }, actions[0].map((action) => element("span", {}, action))));
  rows.forEach((row, index) => row.style.setProperty("--row", index));
  const board = element("div", { className: `board ${kind}` }, rows);
  board.style.setProperty("--across", cells[0].length + (kind === "hex" ? (cells.length - 1) / 2 : 0));
  return board;
}

function drawAnalysis(title, { options, value }, className, played) {
  const measures = MEASURES.filter(([key]) => options[0][key] !== null);
  const listed = options.toSorted((a, b) => strength(b) - strength(a)).slice(0, MOST_OPTIONS_LISTED);
  const columns = (option) => measures.flatMap(([key]) => {
    if (key === "action_value") return [element("td", { className: "number", colSpan: 2 }, option[key].toFixed(3))];
    const bar = element("td", { className: `bar ${key}` });
    bar.style.setProperty("--share", `${100 * option[key]}%`);
    return [element("td", { className: "number" }, percent(option[key])), bar];
  });
  const head = element("tr", {}, element("th", {}, "Move"), measures.map(([key, name]) => (
    element("th", { colSpan: 2, className: key === "action_value" ? "number" : "" }, name))));
  const rows = listed.map((option) => element("tr", {},
    element("th", { scope: "row" }, option.name, option.action === played && element("span", { className: "tag" }, "played")),
    columns(option)));
  const worth = value !== null && element("span", { className: "muted" },
    "Value for you ", element("b", {}, (value > 0 ? "+" : "") + formatNumber(Number(value.toFixed(3)))));
  return element("section", { className: `card ${className}` },
    element("header", {}, element("h3", {}, title), worth),
    element("table", { className: "bars" }, element("thead", {}, head), element("tbody", {}, rows)),
    options.length > listed.length && element("p", { className: "hint" }, `and ${options.length - listed.length} weaker moves`));
}

function show() {
  const { seat, text, board, moves, advice, last_reply: reply, outcome } = game.view;
  const options = new Map(advice?.options.map((option) => [option.action, option]));
  const hadFocus = $("#game").contains(document.activeElement) && document.activeElement.matches(":focus-visible");
  const focusedId = document.activeElement.id;
  $("#turn").textContent = outcome ?? `Your move. You are ${board ? STONES[board.kind][seat] : `player ${seat}`}.`;
  $("#position").replaceChildren(board ? drawBoard(board, options, moves.at(-1)?.action) : element("pre", {}, text));

  const onBoard = new Set(board?.actions.flat());
  const buttons = [...options.values()].filter(({ action }) => !onBoard.has(action)).map(({ action, name }) => {
    const button = element("button", { className: "primary", onclick: () => play(action) }, name);
    button.dataset.action = action;
    return button;
  });
  $("#actions").replaceChildren(...buttons, advice
    ? element("button", { id: "its-choice", onclick: () => play(null) }, "Play its choice")
    : element("button", { className: "primary", onclick: start }, "Play again"));

  $("#moves").replaceChildren(...moves.map(({ player, name }) => element("li", { className: player === seat ? "own" : "" },
    element("small", {}, player === seat ? "you" : `player ${player}`), name ?? "unseen")));
  const replied = moves.findLast(({ player }) => player !== seat)?.action;
  $("#opinions").replaceChildren(...[
    advice && drawAnalysis("Its advice to you", advice, "advice"),
    reply && drawAnalysis("Its last move", reply, "", replied),
    element("p", { className: "hint" }, `You are playing the checkpoint of step ${formatNumber(game.step)}.`),
  ].filter(Boolean));
  if (hadFocus) (document.getElementById(focusedId) ?? $("#game button")).focus();
}

setup.addEventListener("submit", (event) => {
  event.preventDefault();
  start();
});
setup.addEventListener("change", ({ target }) => {
  if (target.id === "hints") $("#game").classList.toggle("unaided", !target.checked);
  else if (target.tagName === "SELECT") setup.requestSubmit();
});
start();
