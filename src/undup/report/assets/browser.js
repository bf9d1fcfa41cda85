// Filtering, pagination and navigation of the cards. Follows page.js and card.js, in their scope.

const PAGE_SIZE = 20;
const FILTER_IDS = ["kind", "containment", "ratio", "search"];
const pairsByKey = new Map(data.pairs.map((pair) => [String(pair.key), pair]));
let matchingPairs = [];
let matchingSources = []; // The indices of the sources that have a pair that passes the filters.

const getCards = () => [...getElement("cards").querySelectorAll(".card")];

function getPairSearchText(pair) {
  const getLabels = (side) => [side.id, formatLocation(side), data.sources[side.source].name].join("\n");
  pair.searchText ??= [pair.document, pair.keeper]
    .map((side) => `${getLabels(side).toLowerCase()}\n${getSearchText(side.regions)}`)
    .join("\n");
  return pair.searchText;
}

function passesFilters(pair) {
  const kind = getElement("kind").value;
  const [operator, percentage] = getElement("containment").value.split("-");
  const minRatio = getElement("ratio").value;
  if (kind && kind !== pair.kind && !(kind === "dropped" && pair.kind !== "held")) return false;
  if (operator && pair.containment + 1e-9 < percentage / 100 !== (operator === "under")) return false;
  if (minRatio && pair.keeper.token_count <= minRatio * pair.document.token_count) return false;
  return !getQuery() || getPairSearchText(pair).includes(getQuery());
}

function describeDrops(source) {
  if (!source.dropped) return [createName(source.name), " loses nothing. "];
  const formatShare = (count) => (count < source.dropped ? formatNumber(count) : "all");
  const flows = source.flows.map(([name, count]) => [`${formatShare(count)} to `, name === null ? "itself" : createName(name)]);
  const otherCount = source.flows.reduce((remaining, [, count]) => remaining - count, source.dropped);
  if (otherCount && flows.length) flows.push(`${formatNumber(otherCount)} to other sources`);
  return [
    createElement("b", "", createName(source.name), ` loses ${source.rate}`),
    `: ${formatNumber(source.dropped)} of ${formatCount(source.documents, "document")}`,
    flows.map((flow, index) => [index && index === flows.length - 1 ? " and " : ", ", flow]),
    ". ",
  ];
}

const describeHeld = ({ held }) => held > 0 && `The guard holds ${formatNumber(held)}. `;

function renderView() {
  const source = data.sources[getElement("source").value];
  const isInSource = (pair) => !source || data.sources[pair.document.source] === source;
  const filteredPairs = data.pairs.filter(passesFilters);
  matchingPairs = filteredPairs.filter(isInSource);
  matchingSources = [...new Set(filteredPairs.map((pair) => pair.document.source))].sort((a, b) => a - b);
  const sampledCount = data.pairs.filter(isInSource).length;
  const otherCount = filteredPairs.length - matchingPairs.length;
  const prefix = matchingPairs.length < sampledCount ? `${formatNumber(matchingPairs.length)} of ` : "";
  const allSourcesButton = (prefix || !sampledCount) && otherCount > 0 &&
    createButton(`${formatNumber(otherCount)} in other sources`, () => selectSource("all"), "inline");
  const counts = createMutedText(`Showing ${prefix}${formatCount(sampledCount, "sampled pair")}. `);
  const description = source && [describeDrops(source), describeHeld(source)];
  getElement("status").replaceChildren(createElement("span", "", description, counts, allSourcesButton));
  getElement("notice").replaceChildren();
  getElement("cards").replaceChildren();
  if (!matchingPairs.length) {
    const message = sampledCount ? "No sampled pair matches these filters." : "No pair was sampled from this source.";
    getElement("cards").append(createElement("p", "no-results", message));
  }
  renderNextPage();
}

function renderNextPage(minCardCount = 0) {
  const renderedCount = getCards().length;
  const pairs = matchingPairs.slice(renderedCount, Math.max(renderedCount + PAGE_SIZE, minCardCount));
  for (const pair of pairs) getElement("cards").append(createCard(pair));
  const cardCount = renderedCount + pairs.length;
  const nextSource = findAdjacentSource(1);
  const pagination = getElement("pagination");
  pagination.replaceChildren();
  if (cardCount < matchingPairs.length) {
    const label = `Show more (${formatNumber(matchingPairs.length - cardCount)} left)`;
    pagination.append(createButton(label, () => getCard(cardCount).focus({ preventScroll: true })));
  } else if (nextSource !== null && getElement("source").value !== "all") {
    const { name, rate } = data.sources[nextSource];
    const label = ["Next source: ", createName(name), createMutedText(` ${rate}`)];
    pagination.append(createButton(label, () => selectSource(nextSource)));
  }
  highlightSearchMatches();
}

/** Returns the card of `matchingPairs[index]`, and renders it first if necessary. */
function getCard(index) {
  if (index >= getCards().length) renderNextPage(index + 1);
  return getCards()[index];
}

function findCard(key) {
  const index = matchingPairs.indexOf(pairsByKey.get(key));
  return index < 0 ? null : getCard(index);
}

function highlightSearchMatches() {
  if (!CSS.highlights) return;
  const highlight = new Highlight();
  const pattern = getQuery().replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replaceAll(" ", "\\s+");
  for (const block of pattern ? getElement("cards").querySelectorAll(".passage, .id") : []) {
    const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
    let nodeStart = 0;
    walker.nextNode();
    const locateOffset = (offset) => {
      while (offset > nodeStart + walker.currentNode.length) {
        nodeStart += walker.currentNode.length;
        walker.nextNode();
      }
      return [walker.currentNode, offset - nodeStart];
    };
    for (const match of block.textContent.matchAll(new RegExp(pattern, "giu"))) {
      const [startContainer, startOffset] = locateOffset(match.index);
      const [endContainer, endOffset] = locateOffset(match.index + match[0].length);
      highlight.add(new StaticRange({ startContainer, startOffset, endContainer, endOffset }));
    }
  }
  CSS.highlights.set("search-match", highlight);
}

// ---- The controls and the view

function findAdjacentSource(step) {
  const current = getElement("source").value === "all" ? -1 : Number(getElement("source").value);
  if (step > 0) return matchingSources.find((index) => index > current) ?? null;
  return matchingSources.findLast((index) => index < current) ?? null;
}

function getViewParameters(pairKey = "") {
  const source = data.sources[getElement("source").value];
  const filters = Object.fromEntries(FILTER_IDS.map((id) => [id, getElement(id).value]));
  return { source: source?.name, mixed: source ? "" : "1", ...filters, pair: String(pairKey) };
}

const formatCardFragment = (pairKey) =>
  `#${new URLSearchParams(Object.entries(getViewParameters(pairKey)).filter(([, value]) => value))}`;

function setControls(parameters) {
  let sourceIndex = data.sources.findIndex((source) => source.rate && source.name === parameters.get("source"));
  if (sourceIndex < 0) sourceIndex = data.pairs.reduce((min, pair) => Math.min(min, pair.document.source), Infinity);
  getElement("source").value = parameters.has("mixed") ? "all" : sourceIndex;
  for (const id of FILTER_IDS) {
    getElement(id).value = parameters.get(id) ?? "";
    if (getElement(id).selectedIndex < 0) getElement(id).value = "";
  }
}

document.addEventListener("viewchange", ({ detail }) => {
  setControls(view);
  renderView();
  const linkedPair = pairsByKey.get(view.get("pair"));
  if (linkedPair && !matchingPairs.includes(linkedPair)) {
    setControls(new URLSearchParams({ source: data.sources[linkedPair.document.source].name }));
    renderView();
  }
  if (detail.scrollAnchor) findCard(detail.scrollAnchor.id.replace("pair-", ""));
  if (view.has("source") || view.has("mixed")) detail.fallbackTarget = getElement("decisions");
  if (linkedPair) detail.target = findCard(view.get("pair"));
  else if (view.has("pair")) {
    getElement("notice").append(
      "The linked pair is not in this page's sample: the link is to another run or another sample. ",
      createElement("code", "", "undup explain"),
      " shows the decision on any document.",
    );
    detail.target = getElement("decisions");
  }
});

function applyControls() {
  renderView();
  if (getElement("decisions").getBoundingClientRect().top < 0) getElement("decisions").scrollIntoView();
  updateView(getViewParameters());
}

function selectSource(sourceIndex) {
  if (sourceIndex === null) return;
  pushHistoryEntry();
  getElement("source").value = sourceIndex;
  revealElement(getElement("decisions"));
  applyControls();
}

function followViewLink(link) {
  pushHistoryEntry();
  setControls(new URLSearchParams(link.hash.slice(1)));
  revealElement(getElement("decisions"));
  applyControls();
}

async function copyCardLink(link) {
  const card = link.closest(".card");
  if (view.get("pair") !== card.dataset.key) pushHistoryEntry();
  updateView(getViewParameters(card.dataset.key));
  for (const message of document.querySelectorAll(".link-status")) message.replaceChildren();
  const status = card.querySelector(".link-status");
  try {
    await navigator.clipboard.writeText(location.href);
    status.append("Link copied");
  } catch {
    status.append("Copy the link from the address bar");
  }
}

// ---- Keyboard and pointer events

const getFocusedIndex = () => getCards().indexOf(document.activeElement.closest(".card"));

function moveFocus(step) {
  const firstVisibleIndex = getCards().findIndex((card) => card.getBoundingClientRect().bottom > 120);
  const index = getFocusedIndex() < 0 ? Math.max(firstVisibleIndex, 0) : getFocusedIndex() + step;
  if (index < 0 || index >= matchingPairs.length) return;
  revealElement(getCard(index));
  updateView(getViewParameters(matchingPairs[index].key));
}

function toggleFolds() {
  if (getFocusedIndex() < 0) moveFocus(1);
  const folds = [...(getCards()[getFocusedIndex()]?.querySelectorAll(".fold") ?? [])];
  const shouldOpen = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = shouldOpen;
}

const SHORTCUTS = {
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  n: () => selectSource(findAdjacentSource(1)),
  p: () => selectSource(findAdjacentSource(-1)),
  o: toggleFolds,
  "/": () => getElement("search").focus(),
};

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, select")) {
    if (event.key === "Escape" || (event.key === "Enter" && event.target.id === "search")) event.target.blur();
  } else if (Object.hasOwn(SHORTCUTS, event.key) && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    SHORTCUTS[event.key]();
  }
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a.link, a.view-link");
  if (!link || !isPlainClick(event)) return;
  event.preventDefault();
  if (link.matches(".link")) copyCardLink(link);
  else followViewLink(link);
});

// Browsers do not scroll to a focused element that is in the viewport but under the sticky toolbar.
getElement("decisions").addEventListener("focusin", ({ target }) => {
  if (target.closest(".toolbar") || !target.matches(":focus-visible:not([tabindex])")) return;
  const overlap = document.querySelector(".toolbar").getBoundingClientRect().bottom + 8 - target.getBoundingClientRect().top;
  if (overlap > 0) scrollBy(0, -overlap);
});

// Consecutive characters typed into one control make one history entry.
for (const control of ["source", ...FILTER_IDS].map(getElement)) {
  let isTyping = false;
  let hasHistoryEntry = false;
  control.addEventListener("keydown", (event) => (isTyping = event.key.length === 1));
  for (const type of ["blur", "pointerdown"]) control.addEventListener(type, () => (isTyping = hasHistoryEntry = false));
  addEventListener("popstate", () => (hasHistoryEntry = false));
  control.addEventListener("input", () => {
    if (!hasHistoryEntry || !(isTyping || control.id === "search")) pushHistoryEntry();
    hasHistoryEntry = true;
    applyControls();
  });
}
