import { $, api, element, formatNumber, parameters, remember } from "./page.js";

const form = $("#query");

function cell(value, numeric) {
  if (typeof value === "number") {
    return element("td", { className: "number", title: value }, formatNumber(value, 6));
  }
  if (value === null) return element("td", { className: numeric ? "muted number" : "muted" }, "null");
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  return element("td", { className: "clip", title: text }, text);
}

function table({ columns, rows }) {
  const numeric = columns.map((_, index) => rows.some((row) => typeof row[index] === "number"));
  const headers = columns.map((name, index) => element("th", { className: numeric[index] ? "number" : "" }, name));
  const head = element("thead", {}, element("tr", {}, headers));
  const body = element("tbody", {}, rows.map((row) => element("tr", {}, row.map((value, index) => cell(value, numeric[index])))));
  return element("div", { className: "card flush scroll", tabIndex: 0 }, element("table", {}, head, body));
}

async function run() {
  const sql = form.sql.value;
  const address = (format) => `query?${new URLSearchParams({ sql, format })}`;
  const button = form.querySelector("button");
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  $("#count").textContent = "Running…";
  $("#csv").hidden = $("#json").hidden = true;
  try {
    const answer = await api(`query/preview?${new URLSearchParams({ sql })}`);
    const shown = answer.rows.length < answer.total ? `the first ${answer.rows.length} of ` : "";
    $("#count").textContent = `${shown}${formatNumber(answer.total)} row${answer.total === 1 ? "" : "s"}`;
    const warnings = answer.warnings.map((text) => element("p", { className: "notice bad" }, text));
    $("#answer").replaceChildren(...warnings, table(answer));
    for (const format of ["csv", "json"]) {
      Object.assign($(`#${format}`), { href: `/api/${address(format)}`, hidden: false });
    }
  } catch (error) {
    $("#count").textContent = "";
    $("#answer").replaceChildren(element("pre", { className: "notice bad", role: "alert" }, error.message));
  }
  button.ariaBusy = null;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  remember({ sql: form.sql.value });
  run();
});
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
if (parameters().has("sql")) run();
