const boards = [...document.querySelectorAll("table.board")];

function sortBy(table, heading) {
  const numeric = [...table.tBodies[0].rows].some((row) => "value" in row.cells[heading.cellIndex].dataset);
  const earlier = heading.getAttribute("aria-sort");
  const falling = earlier ? earlier === "ascending" : numeric && heading.textContent !== "Rank";
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", falling ? "descending" : "ascending");
  const sorted = [...table.tBodies[0].rows].sort((...rows) => {
    const [one, other] = rows.map((row) => row.cells[heading.cellIndex]);
    if (!numeric) return (falling ? -1 : 1) * one.textContent.localeCompare(other.textContent);
    // A cell without a number comes last either way.
    const lacking = ("value" in other.dataset) - ("value" in one.dataset);
    return lacking || (falling ? -1 : 1) * (one.dataset.value - other.dataset.value) || 0;
  });
  table.tBodies[0].append(...sorted);
}

// Keeps the rows whose name matches. A table that has it only as a heading, or not at all, keeps all its rows.
function filterBy(text) {
  const matches = (cell) => cell.textContent.toLowerCase().includes(text);
  const rowsOf = (table) => [...table.tBodies[0].rows];
  const named = (table) => rowsOf(table).some((row) => matches(row.cells[0]));
  const known = boards.some(named);
  for (const table of boards) {
    const applies = named(table) || !known;
    for (const row of rowsOf(table)) row.hidden = applies && !matches(row.cells[0]);
  }
}

for (const table of boards) {
  for (const heading of table.tHead.rows[0].cells) heading.addEventListener("click", () => sortBy(table, heading));
}
document.getElementById("filter").addEventListener("input", (event) => filterBy(event.target.value.trim().toLowerCase()));
