// Sorts the table of cases, and the sections with it, and keeps the reader's place.
"use strict";

const table = document.getElementById("cases");
const headers = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(column, direction) {
  for (const header of headers) header.ariaSort = header === headers[column] ? direction : null;
  const sign = direction === "ascending" ? 1 : -1;
  const compare = headers[column].classList.contains("number") ? (a, b) => a - b : collator.compare;
  const body = table.tBodies[0];
  const rows = [...body.rows].map((row) => [row.cells[column].textContent, row]);
  // Empty cells come last in either direction.
  rows.sort(([a], [b]) => (a === "") - (b === "") || sign * compare(a, b));
  body.replaceChildren();
  body.append(...rows.map(([, row]) => row));
  orderSections();
}

function orderSections() {
  if (document.readyState === "loading") return;
  const links = table.querySelectorAll(".name a");
  const sections = [...links].map((link) => document.getElementById(link.hash.slice(1)));
  const holder = document.getElementById("sections");
  holder.replaceChildren();
  holder.append(...sections);
}

// The order outlasts a visit to a viewer. Where a browser gives local files no storage, it can't.
function remembered(order) {
  try {
    if (order) sessionStorage.setItem(location.pathname, JSON.stringify(order));
    return JSON.parse(sessionStorage.getItem(location.pathname));
  } catch {
    return null;
  }
}

headers.forEach((header, column) => header.querySelector("button")?.addEventListener("click", () => {
  const direction = header.ariaSort === "ascending" ? "descending" : "ascending";
  sortBy(column, direction);
  remembered({ name: header.textContent, direction });
}));

const earlier = remembered();
const earlierColumn = headers.findIndex((header) => header.textContent === earlier?.name);
if (earlierColumn >= 0) sortBy(earlierColumn, earlier.direction);

addEventListener("DOMContentLoaded", () => {
  if (!headers.some((header) => header.ariaSort)) return;
  orderSections();
  const target = document.getElementById(location.hash.slice(1));
  target?.scrollIntoView();
  target?.focus();
});

// Paper has no way to unfold a list.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
});
