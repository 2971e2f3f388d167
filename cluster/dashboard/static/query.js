import { $, element, formatNumber, latestOnly, parameters, remember } from "./page.js";

const form = $("#query");
const ask = latestOnly(120);
const isNumber = (value) => typeof value === "number" || Boolean(value?.number);

function cell(value, numeric) {
  if (typeof value === "number") {
    return element("td", { className: "number", title: value }, Number.isInteger(value) || Math.abs(value) < 1e6
      ? formatNumber(value, 6) : value.toLocaleString("en", { maximumFractionDigits: 3 }));
  }
  if (value === null) return element("td", { className: numeric ? "muted number" : "muted" }, "null");
  if (value.number) return element("td", { className: "number" }, value.number);
  const text = String(value);
  return element("td", { className: "clip", title: text }, text);
}

function table({ columns, rows }) {
  const numeric = columns.map((_, index) => rows.some((row) => isNumber(row[index])));
  const headers = columns.map((name, index) => element("th", { className: numeric[index] ? "number" : "" }, name));
  const head = element("thead", {}, element("tr", {}, headers));
  const body = element("tbody", {}, rows.map((row) => element("tr", {}, row.map((value, index) => cell(value, numeric[index])))));
  return element("div", { className: "card flush scroll", tabIndex: 0 }, element("table", {}, head, body));
}

async function run() {
  const sql = form.sql.value;
  const address = (format) => `query?${new URLSearchParams({ sql, format })}`;
  const button = form.querySelector("button");
  button.ariaBusy = "true";
  $("#count").textContent = "Running…";
  $("#answer").replaceChildren();
  $("#csv").hidden = $("#json").hidden = true;
  try {
    const answer = await ask(`query/preview?${new URLSearchParams({ sql })}`);
    if (!answer) return;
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
    $("#answer").scrollIntoView({ block: "nearest" });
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
