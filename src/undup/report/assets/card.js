// DOM construction for one card. Corpus text is inserted only as text nodes.

const data = JSON.parse(getElement("data").textContent);
const [UNSHARED, BOILERPLATE, MOVED, EVIDENCE, SEGMENT_NAME, OMISSION] = [1, 2, 4, 8, -1, -2];
// In place of the class of unshared text, for a document whose keeper's text is unavailable.
const UNALIGNED = "";
const INVISIBLE_PATTERN = new RegExp(data.invisible_pattern, "gu");

const formatNumber = (value) => value.toLocaleString("en");
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatCodePoint = (character) => `‹U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}›`;
const formatLocation = (side) => `${side.file}:${side.row}`;
const escapeInvisible = (text) => text.replace(INVISIBLE_PATTERN, formatCodePoint);
const normalizeText = (text) => text.toLowerCase().replace(/\s+/g, " ");
const getQuery = () => normalizeText(getElement("search").value).trim();

function createElement(tagName, className, ...children) {
  const element = document.createElement(tagName);
  if (className) element.className = className;
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

function createButton(label, onClick, className) {
  const button = createElement("button", className, label);
  button.type = "button";
  button.addEventListener("click", onClick);
  return button;
}

const createName = (text) => createElement("bdi", "name", text);
const createMutedText = (...children) => createElement("span", "muted", children);

function getSearchText(regions) {
  const spans = regions.flatMap((region) => region.spans);
  return normalizeText(spans.map(([flags, value]) => (flags < 0 ? " " : escapeInvisible(value))).join(""));
}

function createSpan([flags, value], unsharedClass) {
  if (flags === SEGMENT_NAME) return createElement("span", "segment-name", escapeInvisible(value));
  if (flags === OMISSION) {
    return createElement("span", "omission", `${formatCount(value, "word")} left out to keep this page small`);
  }
  const text = escapeInvisible(value).replace(/\r\n?/g, "\n");
  const alignmentClass = flags & UNSHARED ? unsharedClass : flags & MOVED ? "moved" : "shared";
  const span = createElement(flags & EVIDENCE ? "mark" : "span", alignmentClass, collapseBlankLines(text));
  span.classList.toggle("boilerplate", Boolean(flags & BOILERPLATE));
  return span;
}

function collapseBlankLines(text) {
  return text.split(/\n\s*\n/).map((paragraph, index) => [index > 0 && createElement("span", "gap", "\n"), paragraph]);
}

function createPassage(region, unsharedClass) {
  return createElement("div", "passage", region.spans.map((span) => createSpan(span, unsharedClass)));
}

function formatFoldLabel({ token_count: tokenCount, unshared_count: unsharedCount }, unsharedClass) {
  if (!tokenCount) return "no words";
  if (unsharedClass === UNALIGNED) return formatCount(tokenCount, "word");
  if (!unsharedCount) return formatCount(tokenCount, "shared word");
  const partialCount = unsharedCount < tokenCount ? `, ${formatNumber(unsharedCount)}` : "";
  return `${formatCount(tokenCount, "word")}${partialCount} ${unsharedClass === "added" ? "only in the keeper" : "not in the keeper"}`;
}

function createRegion(region, unsharedClass) {
  if (!region.is_folded) return createPassage(region, unsharedClass);
  const fold = createElement("details", "fold", createElement("summary", "", formatFoldLabel(region, unsharedClass)));
  // Most text is folded, so its elements are created lazily.
  const renderContent = () => fold.children.length > 1 || fold.append(createPassage(region, unsharedClass));
  fold.addEventListener("toggle", renderContent);
  fold.open = Boolean(getQuery()) && getSearchText([region]).includes(getQuery());
  if (fold.open) renderContent();
  return fold;
}

function createSide(side, outcome, unsharedClass) {
  const source = data.sources[side.source];
  const id = createElement("div", "id", createName(side.id ?? formatLocation(side)));
  id.title = formatLocation(side);
  const rate = source.rate ? `loses ${source.dropped ? source.rate : "nothing"}` : "reference";
  const hasText = side.token_count !== null;
  const length = createElement("span", "length", hasText ? formatCount(side.token_count, "word") : "text unavailable");
  if (hasText) length.title = formatCount(side.character_count, "character");
  const badge = createElement("b", `outcome ${outcome}`, outcome);
  const origin = createElement("div", "origin", badge, createName(source.name), createMutedText(rate), length);
  // The placeholder occupies the grid row of a leading fold, so that both sides stay aligned.
  const placeholder = !side.regions[0].is_folded && createElement("div");
  const regions = side.regions.map((region) => createRegion(region, unsharedClass));
  return createElement("div", "side", createElement("header", "", origin, id), placeholder, regions);
}

/** Returns a button, and the initially hidden definition of `kind` that it toggles. */
function createKindDisclosure(kind) {
  const definition = createElement("p", "kind-definition", getElement(`term-${kind}`).textContent);
  const button = createButton(kind, () => setExpanded(definition.hidden), `kind ${kind}`);
  const setExpanded = (isExpanded) => {
    definition.hidden = !isExpanded;
    button.setAttribute("aria-expanded", isExpanded);
  };
  setExpanded(false);
  return [button, definition];
}

function createReason(pair) {
  const outcome = createElement("b", "", pair.kind === "held" ? "Held" : "Dropped");
  return createElement("p", "reason", outcome, ` because ${pair.reason}.`);
}

function createCard(pair) {
  const [kind, kindDefinition] = createKindDisclosure(pair.kind);
  const createMeasure = (label, value) => createElement("span", "measure", createMutedText(label), " ", value);
  const link = createElement("a", "link", "copy link");
  link.href = formatCardFragment(pair.key);
  const linkStatus = createElement("span", "link-status");
  linkStatus.role = "status";
  const crossesSources = pair.document.source !== pair.keeper.source;
  const header = createElement(
    "header",
    "",
    kind,
    createMeasure("containment", pair.formatted.containment),
    createMeasure("Jaccard", pair.formatted.jaccard),
    createMeasure("novel words", formatNumber(pair.novel_words)),
    crossesSources ? createElement("span", "cross-source", "crosses sources") : createMutedText("same source"),
    hasUrl && createElement("span", "card-actions", linkStatus, createOverrideToggle(pair), link),
    kindDefinition,
    createReason(pair),
  );
  const [outcome, unsharedClass] = pair.kind === "held" ? ["held", "saved"] : ["dropped", "lost"];
  const isAligned = pair.keeper.token_count !== null;
  const sides = createElement(
    "div",
    "sides",
    createSide(pair.document, outcome, isAligned ? unsharedClass : UNALIGNED),
    createSide(pair.keeper, "kept", "added"),
  );
  // Equally many visible regions correspond by index, so they share grid rows.
  const countVisibleRegions = (side) => side.regions.filter((region) => !region.is_folded).length;
  sides.classList.toggle("aligned", countVisibleRegions(pair.document) === countVisibleRegions(pair.keeper));
  const card = createElement("article", "card", header, sides);
  card.tabIndex = -1;
  card.id = `pair-${pair.key}`;
  card.dataset.key = pair.key;
  return card;
}
