(() => {
  const figure = document.getElementById("pareto");
  const svg = figure.querySelector("svg");
  const input = document.getElementById("eps");
  const { eps, step, stairs, otherwise, moving, box, limits } = JSON.parse(figure.dataset.settings);
  const [left, top, right, bottom] = box;
  const across = (x) => left + ((x - limits[0]) / (limits[2] - limits[0])) * (right - left);
  const down = (y) => top + ((y - limits[1]) / (limits[3] - limits[1])) * (bottom - top);

  const set = (element, values) => {
    for (const [name, value] of Object.entries(values)) element.setAttribute(name, value);
    return element;
  };
  const add = (name, values) =>
    svg.appendChild(set(document.createElementNS(svg.namespaceURI, name), values));
  const region = add("rect", { class: "region", x: left, y: top, height: bottom - top });
  const line = add("line", { class: "limit", y1: top, y2: bottom });
  const ring = add("circle", { class: "ring", r: 5.5 });

  // The drawn marks stay for print, which shows the fit's own tolerance.
  for (const id of moving) svg.querySelector(`[id$="-${id}"]`).classList.add("drawn");

  const show = (tolerance) => {
    const choice = stairs.findLast((stair) => stair.eps <= tolerance) ?? otherwise;
    const edge = Math.min(across(tolerance), right);
    set(region, { width: edge - left });
    set(line, { x1: edge, x2: edge });
    set(ring, { visibility: "x" in choice ? "visible" : "hidden" });
    if ("x" in choice) set(ring, { cx: across(choice.x), cy: down(choice.y) });
    document.getElementById("eps-value").textContent = tolerance;
    document.getElementById("choice").textContent = choice.text;
  };

  set(input, { min: step, max: Math.min(limits[2], 0.5), step });
  input.value = eps;
  input.addEventListener("input", () => show(input.valueAsNumber));
  document.getElementById("slider").hidden = false;
  show(eps);
})();
