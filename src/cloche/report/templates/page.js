const TITLE_HEIGHT = 44;

// On the page, a chart's title is outside its SVG, and its context is the page's heading. A saved chart needs both.
function addTitle(chart, title, subtitle) {
  const svg = chart.cloneNode(true);
  const { width, height } = chart.viewBox.baseVal;
  svg.setAttribute("viewBox", `0 ${-TITLE_HEIGHT} ${width} ${height + TITLE_HEIGHT}`);
  svg.setAttribute("height", height + TITLE_HEIGHT);
  const append = (tag, text, attributes) => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    element.textContent = text;
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  };
  append("rect", "", { y: -TITLE_HEIGHT, width, height: TITLE_HEIGHT + 1, fill: "#fff" });
  append("text", title, { x: 12, y: -22, "font-size": 15, "font-weight": "bold", fill: "#1d2a24" });
  append("text", subtitle, { x: 12, y: -5, fill: "#66736c" });
  return svg;
}

document.addEventListener("click", async ({ target }) => {
  const format = target.dataset?.save;
  if (!format) return;
  const figure = target.closest("figure");
  const [title, subtitle] = [figure.querySelector("h3"), document.querySelector("h1")].map((h) => h.textContent.trim());
  const svg = addTitle(figure.querySelector(".wide svg"), title, subtitle);
  let dataUrl = "data:image/svg+xml;charset=utf-8," + encodeURIComponent(new XMLSerializer().serializeToString(svg));
  if (format === "png") {
    const image = Object.assign(new Image(), { src: dataUrl });
    await image.decode();
    const scale = 3; // Over 300 dpi at the width of a printed page.
    const canvas = Object.assign(document.createElement("canvas"), {
      width: scale * image.width,
      height: scale * image.height,
    });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    dataUrl = canvas.toDataURL("image/png");
  }
  const fileStem = figure.dataset.name.replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "") || "figure";
  Object.assign(document.createElement("a"), { href: dataUrl, download: `${fileStem}.${format}` }).click();
});
