import { $, element, latestOnly, parameters, remember, showTrouble } from "./page.js";
import { drawAnalysis, drawScene, moveText, sideName } from "./scenes.js";

const setup = $("#setup");
const ask = latestOnly();
let wanted = Number(parameters().get("move")) || 0;
let last = Infinity;

async function goTo(move) {
  wanted = Math.max(0, Math.min(move, last));
  $("#game").ariaBusy = "true";
  const view = { ...Object.fromEntries(new FormData(setup)), move: wanted };
  try {
    const moment = await ask(`recorded?${new URLSearchParams({ run: setup.dataset.run, ...view })}`);
    if (!moment) return;
    remember(view);
    showTrouble(null);
    show(moment);
  } catch (error) {
    showTrouble(error.message);
  }
  $("#game").ariaBusy = "false";
}

function show({ scene, seat, moves, made, analysis, returns }) {
  last = moves.length;
  const who = (player) => sideName(scene, player).split(",")[0];
  const next = moves[made];
  const options = new Map(analysis?.options.map((option) => [option.action, option]));
  $("#turn").textContent = next
    ? `Move ${made + 1} of ${last}: ${who(next.player)} plays ${moveText(next)}.`
    : `The end. ${returns ? `Returns: ${returns.map((each, player) => `${who(player)} ${each}`).join(", ")}.` : ""}`;
  $("#position").replaceChildren(drawScene(scene, { seat, options, lastAction: moves[made - 1]?.action, who }));
  $("#moves").replaceChildren(...moves.map((move, index) => element("li", { className: index === made ? "own" : "" },
    element("a", { href: `#${index}`, tabIndex: -1, onclick: () => !goTo(index) }, element("small", {}, index + 1), moveText(move)))));
  $("#opinions").replaceChildren(analysis
    ? drawAnalysis("The search's opinion", analysis, { played: next.action, whose: who(next.player) })
    : element("p", { className: "hint" }, next ? "This move of the opening was random." : ""));
}

for (const [id, move] of [["first", () => 0], ["earlier", () => wanted - 1], ["later", () => wanted + 1], ["end", () => last]]) {
  $(`#${id}`).addEventListener("click", () => goTo(move()));
}
addEventListener("keydown", ({ key, target, altKey, metaKey }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step && !altKey && !metaKey && target.tagName !== "SELECT") goTo(wanted + step);
});
setup.addEventListener("change", () => goTo(0));
goTo(wanted);
