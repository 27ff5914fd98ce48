"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const matrix = document.getElementById("matrix");
const showAll = document.getElementById("all");
const cells = all("#matrix button");

// choose shows what explains a cell or, given none, every finding.
function choose(cell) {
  const panel = cell && document.getElementById(cell.getAttribute("aria-controls"));
  const related = panel ? panel.dataset.findings.split(" ") : [];
  for (const other of all('#matrix [aria-pressed="true"]')) other.setAttribute("aria-pressed", "false");
  cell?.setAttribute("aria-pressed", "true");
  for (const other of all(".cell")) other.hidden = other !== panel;
  for (const finding of all(".finding")) finding.hidden = Boolean(panel) && !related.includes(finding.id);
  for (const example of all(".example")) example.hidden = Boolean(panel?.querySelector(".path"));
  showAll.hidden = !panel;
  panel?.scrollIntoView({ block: "nearest" });
}

// The matrix is one stop for the Tab key, however many cells it has.
function makeTabStop(cell) {
  for (const other of all('#matrix button[tabindex="0"]')) other.tabIndex = -1;
  if (cell) cell.tabIndex = 0;
}

const visibleCells = () => cells.filter((cell) => !cell.closest("tr").hidden);

function neighbour(cell, key) {
  const column = visibleCells().filter((other) => other.parentNode.cellIndex === cell.parentNode.cellIndex);
  const row = all("button", cell.closest("tr"));
  const step = (line, by) => line[Math.max(0, Math.min(line.length - 1, line.indexOf(cell) + by))];
  return {
    ArrowLeft: step(row, -1), ArrowRight: step(row, 1), ArrowUp: step(column, -1), ArrowDown: step(column, 1),
    PageUp: step(column, -10), PageDown: step(column, 10), Home: column[0], End: column.at(-1),
  }[key];
}

for (const cell of cells) {
  cell.addEventListener("click", () => choose(cell));
  cell.addEventListener("focus", () => makeTabStop(cell));
  cell.addEventListener("keydown", (event) => {
    const next = !event.altKey && !event.metaKey && neighbour(cell, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}
makeTabStop(cells[0]);

document.getElementById("filter")?.addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const row of matrix.tBodies[0].rows) {
    // The row of unnamed nodes may hold any node.
    row.hidden = !row.classList.contains("others") && !row.cells[0].textContent.toLowerCase().includes(wanted);
  }
  makeTabStop(visibleCells()[0]);
});

showAll.addEventListener("click", () => choose(null));
document.addEventListener("keydown", (event) => event.key === "Escape" && choose(null));

for (const button of all(".copy")) {
  button.addEventListener("click", async () => {
    const commands = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(commands.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(commands);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
