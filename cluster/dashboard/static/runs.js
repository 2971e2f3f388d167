import { $, keepUpdating, refreshParts, remember, showTrouble } from "./page.js";

const picked = new Set();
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
  clearTimeout(typing);
  typing = setTimeout(() => update().catch((error) => showTrouble(error.message)), 150);
});

keepUpdating(update, 3000);
