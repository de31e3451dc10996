// `labels` gives each dataset's name, family and origin.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function sortBy(table, heading) {
  const numeric = [...table.tBodies[0].rows].some((row) => "value" in row.cells[heading.cellIndex].dataset);
  const earlier = heading.getAttribute("aria-sort");
  const falling = earlier ? earlier === "ascending" : numeric && heading.textContent !== "Rank";
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", falling ? "descending" : "ascending");
  const sorted = [...table.tBodies[0].rows].sort((...rows) => {
    const [one, other] = rows.map((row) => row.cells[heading.cellIndex]);
    if (!numeric) return (falling ? -1 : 1) * one.firstChild.textContent.localeCompare(other.firstChild.textContent);
    // A cell without a number comes last either way.
    const lacking = ("value" in other.dataset) - ("value" in one.dataset);
    return lacking || (falling ? -1 : 1) * (one.dataset.value - other.dataset.value) || 0;
  });
  table.tBodies[0].append(...sorted);
}

// Words that match datasets narrow the datasets, and words that match algorithms narrow their rows and columns.
function filterBy(words) {
  const matches = (text) => words.some((word) => text.toLowerCase().includes(word));
  const named = (kind) => all(`[data-${kind}]`).map((cell) => cell.dataset[kind]);
  const labelled = labels.filter((each) => each.some(matches));
  const datasets = new Set([...named("dataset").filter(matches), ...labelled.map(([name]) => name)]);
  const algorithms = new Set([...named("algorithm"), ...named("column")].filter(matches));
  const kept = { dataset: datasets, family: new Set(labelled.map(([, family]) => family)), algorithm: algorithms };
  const narrows = { dataset: datasets.size, family: datasets.size, algorithm: algorithms.size };
  const nothing = words.length > 0 && !datasets.size && !algorithms.size;
  for (const cell of all("[data-column]")) cell.hidden = algorithms.size > 0 && !algorithms.has(cell.dataset.column);
  for (const item of all("[data-item]")) {
    const isOut = (kind) => narrows[kind] && all(`[data-${kind}]`, item).some((cell) => !kept[kind].has(cell.dataset[kind]));
    const columns = all("[data-column]", item);
    item.hidden = nothing || Object.keys(kept).some(isOut) || (columns.length > 0 && columns.every((cell) => cell.hidden));
  }
  for (const section of all("[data-filtered]")) section.hidden = all("[data-item]", section).every((item) => item.hidden);
  const said = nothing ? "Nothing matches" : "The overall figures and the plots still count all the runs. Filtered by";
  document.getElementById("filtered").textContent = words.length ? `${said} “${words.join(" ")}”.` : "";
}

for (const heading of all(".board th:has(button)")) {
  heading.addEventListener("click", () => sortBy(heading.closest("table"), heading));
}
document.getElementById("filter").addEventListener("input", (event) => {
  filterBy(event.target.value.toLowerCase().split(/[\s,]+/).filter(Boolean));
});
