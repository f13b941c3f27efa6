// Charts are drawn as they come into view, so that a report of hundreds opens at once.
const waiting = new Set(document.querySelectorAll(".chart"));

function draw(element) {
  if (!waiting.delete(element)) return;
  const { data, layout } = JSON.parse(element.dataset.figure);
  Plotly.newPlot(element, data, layout, { displayModeBar: false, responsive: true });
}

const observer = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "2000px" },
);
waiting.forEach((element) => observer.observe(element));
addEventListener("beforeprint", () => waiting.forEach(draw));
