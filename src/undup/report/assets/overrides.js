// The cards marked as wrong, and their download as a file for `undup apply --overrides`.

const STORAGE_KEY = `undup overrides ${location.pathname} ${document.title}`;
const overrideLines = new Set(accessSessionStorage((storage) => JSON.parse(storage.getItem(STORAGE_KEY))));

/** Returns null where the browser denies storage. The marks then last until a reload. */
function accessSessionStorage(callback) {
  try {
    return callback(sessionStorage);
  } catch {
    return null;
  }
}

function createOverrideToggle(pair) {
  const action = pair.kind === "held" ? "drop" : "keep";
  const line = `${JSON.stringify({ file: pair.stored_file ?? pair.document.file, row: pair.document.row, action })}\n`;
  const toggleOverride = () => {
    if (!overrideLines.delete(line)) overrideLines.add(line);
    button.setAttribute("aria-pressed", overrideLines.has(line));
    accessSessionStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify([...overrideLines])));
    renderOverridesBar();
  };
  const button = createButton("mark as wrong", toggleOverride, "inline override-toggle");
  button.setAttribute("aria-pressed", overrideLines.has(line));
  return button;
}

function downloadOverrides() {
  const link = createElement("a");
  link.href = URL.createObjectURL(new Blob([...overrideLines], { type: "application/jsonl" }));
  link.download = "overrides.jsonl";
  link.click();
}

function renderOverridesBar() {
  getElement("overrides-bar").hidden = !overrideLines.size;
  getElement("overrides-bar").replaceChildren(
    createButton(`Download ${formatCount(overrideLines.size, "override")}`, downloadOverrides, "inline"),
    " then run ",
    createElement("code", "", "undup apply OUT --overrides overrides.jsonl"),
  );
}

renderOverridesBar();
