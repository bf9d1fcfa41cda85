// Shows a dot's tooltip under its chart, since touch screens have no tooltips.

const MAX_DISTANCE_PIXELS = 24;

function findNearestDot(plot, event) {
  let nearest = null;
  let minDistance = MAX_DISTANCE_PIXELS;
  for (const dot of plot.querySelectorAll(".dots circle")) {
    const { x, y, width, height } = dot.getBoundingClientRect();
    const distance = Math.hypot(x + width / 2 - event.clientX, y + height / 2 - event.clientY);
    if (distance < minDistance) [nearest, minDistance] = [dot, distance];
  }
  return nearest;
}

function selectDot(event) {
  const plot = event.target.closest(".plot");
  const output = plot?.closest("figure").querySelector(".dot-label");
  const dot = output && findNearestDot(plot, event);
  if (!dot) return;
  plot.querySelector(".selected")?.classList.remove("selected");
  dot.classList.add("selected");
  output.textContent = dot.querySelector("title").textContent;
}

document.addEventListener("pointermove", selectDot);
document.addEventListener("pointerdown", selectDot);
