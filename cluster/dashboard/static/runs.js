import { $, keepUpdating, refreshParts, remember, showTrouble } from "./page.js";

const picked = new Set(history.state?.picked); // so that Back finds them ticked
const boxes = () => [...document.querySelectorAll("input[name=run]")];

function showPicked() {
  for (const box of boxes()) box.checked = picked.has(box.value);
  if ($("#pick-all")) $("#pick-all").checked = boxes().length > 0 && boxes().every((box) => box.checked);
  $("#compare").disabled = picked.size < 2;
  $("#compare").textContent = picked.size < 2 ? "Compare" : `Compare ${picked.size} runs`;
}

async function update() {
  await refreshParts();
  showPicked();
}

$("#chosen").addEventListener("change", ({ target }) => {
  for (const box of target.id === "pick-all" ? boxes() : [target]) {
    if (target.checked) picked.add(box.value);
    else picked.delete(box.value);
  }
  history.replaceState({ picked: [...picked] }, "");
  showPicked();
});

// Runs stay picked while a filter hides them.
$("#chosen").addEventListener("submit", (event) => {
  event.preventDefault();
  location.href = `/compare?${new URLSearchParams([...picked].sort().map((name) => ["run", name]))}`;
});

let typing;
$("#filter").addEventListener("submit", (event) => event.preventDefault());
$("#filter").addEventListener("input", () => {
  remember(Object.fromEntries(new FormData($("#filter"))));
  remember({ page: null });
  clearTimeout(typing);
  typing = setTimeout(() => update().catch((error) => showTrouble(error.message)), 150);
});

addEventListener("pageshow", showPicked);
showPicked();
keepUpdating(update, 3000);
