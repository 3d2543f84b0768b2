const filter = document.getElementById("filter");
const groups = [...document.querySelectorAll("details")].map((node) => [node, node.textContent.toLowerCase()]);

filter?.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const [node, text] of groups) node.hidden = !words.every((word) => text.includes(word));
  const shown = groups.filter(([node]) => !node.hidden).length;
  document.getElementById("shown").textContent = words.length ? `${shown} of ${groups.length} groups match.` : "";
});
