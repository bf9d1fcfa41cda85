// Behaviour common to all pages: the view in the URL, history, table sorting and in-page links.

const getElement = (id) => document.getElementById(id);

// ---- The view is the parameters in the URL fragment. Each history entry also has a scroll anchor.

const hasUrl = location.protocol !== "about:"; // False in a notebook's iframe.
const SCROLL_SAVE_DELAY_MS = 200;
let view, scrollSaveTimer;

/** Dispatches "viewchange". A listener sets `detail.target` to the element that the view names. */
function restoreView(scrollAnchor, prefersTarget) {
  const fragment = location.hash.slice(1);
  view = new URLSearchParams(fragment.includes("=") ? fragment : "");
  restoreTableOrders();
  const detail = { scrollAnchor, target: null, fallbackTarget: getElement(fragment) };
  document.dispatchEvent(new CustomEvent("viewchange", { detail }));
  const anchorElement = scrollAnchor && getElement(scrollAnchor.id);
  if (anchorElement?.matches("section")) document.body.classList.add("exact-layout");
  if (detail.target && (prefersTarget || !scrollAnchor)) revealElement(detail.target);
  else if (anchorElement) scrollBy(0, anchorElement.getBoundingClientRect().top - scrollAnchor.top);
  else if (detail.fallbackTarget) revealElement(detail.fallbackTarget);
}

// Pixel offsets are not stable, since folds and pagination are reset when a view is rendered again.
function findScrollAnchor() {
  const elements = [...document.querySelectorAll("#introduction, section, .card")];
  const element = elements.findLast((item) => item.getBoundingClientRect().top < innerHeight / 3) ?? elements[0];
  return { id: element.id, top: element.getBoundingClientRect().top };
}

function saveScrollAnchor() {
  clearTimeout(scrollSaveTimer);
  if (hasUrl) history.replaceState(findScrollAnchor(), "");
}

/** Call before changing the view, so that Back returns to the current one. */
function pushHistoryEntry() {
  saveScrollAnchor();
  if (hasUrl) history.pushState(history.state, "");
}

/** Sets parameters of the current history entry's view. An empty value removes its parameter. */
function updateView(parameters) {
  for (const [name, value] of Object.entries(parameters)) {
    if (value) view.set(name, value);
    else view.delete(name);
  }
  if (hasUrl) history.replaceState(findScrollAnchor(), "", `#${view}`);
}

function revealElement(element) {
  for (let parent = element.closest("details"); parent; parent = parent.parentElement.closest("details")) {
    parent.open = true;
  }
  if (!element.hasAttribute("tabindex")) element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView();
}

// ---- Tables. The parameter `sort<table index>` is `<column index>-<aria-sort value>`.

const tables = [...document.querySelectorAll("table")].map((table, index) => {
  const header = table.querySelector("th[aria-sort]");
  const defaultOrder = header ? `${header.cellIndex}-descending` : "";
  return { table, parameter: `sort${index}`, defaultOrder, order: defaultOrder, rows: [...table.tBodies[0].rows] };
});

function sortRows(rows, header, isDescending) {
  const isNumeric = header.classList.contains("numeric");
  const compareValues = isNumeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  const entries = rows.map((row) => [row.cells[header.cellIndex].dataset.value, row]);
  entries.sort(([a], [b]) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return isDescending ? compareValues(b, a) : compareValues(a, b);
  });
  return entries.map(([, row]) => row);
}

function restoreTableOrders() {
  for (const state of tables) {
    const order = view.get(state.parameter)?.match(/^\d+-(a|de)scending$/)?.[0] ?? state.defaultOrder;
    if (order === state.order) continue;
    state.order = order;
    const [columnIndex, direction] = order.split("-");
    const headers = [...state.table.tHead.rows[0].cells];
    const header = headers[columnIndex];
    for (const item of headers) item.removeAttribute("aria-sort");
    header?.setAttribute("aria-sort", direction);
    state.table.tBodies[0].append(...(header ? sortRows(state.rows, header, direction === "descending") : state.rows));
  }
}

function toggleSortOrder(header) {
  const previousDirection = header.getAttribute("aria-sort");
  const isDescending = previousDirection ? previousDirection === "ascending" : header.classList.contains("numeric");
  const { parameter } = tables.find(({ table }) => table.contains(header));
  updateView({ [parameter]: `${header.cellIndex}-${isDescending ? "descending" : "ascending"}` });
  restoreTableOrders();
}

// ---- Events

const isPlainClick = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);

document.addEventListener("click", (event) => {
  const header = event.target.closest("thead th");
  if (header) toggleSortOrder(header);
  // The default action would overwrite the view in the URL, or navigate a notebook's iframe.
  const link = event.target.closest('a[href^="#"]');
  const target = link && getElement(link.getAttribute("href").slice(1));
  if (target && isPlainClick(event)) {
    event.preventDefault();
    pushHistoryEntry();
    revealElement(target);
    updateView({ pair: "" });
  }
});

addEventListener("scroll", () => {
  clearTimeout(scrollSaveTimer);
  scrollSaveTimer = setTimeout(saveScrollAnchor, SCROLL_SAVE_DELAY_MS);
});
addEventListener("popstate", (event) => restoreView(event.state, false));
if (hasUrl) history.scrollRestoration = "manual";
// A microtask runs after the scripts that follow this one have added their listeners.
queueMicrotask(() => restoreView(history.state, true));
