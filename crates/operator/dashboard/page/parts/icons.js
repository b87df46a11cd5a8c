// Line icons on a grid of 24 by 24.

const SVG = "http://www.w3.org/2000/svg";
const CIRCLE = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";

/** @type {Record<string, string>} */
const PATHS = {
  overview: "M4 4h6v8H4zM14 4h6v4h-6zM14 12h6v8h-6zM4 16h6v4H4z",
  conversations: "M6 4h12a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2H9l-5 4V6a2 2 0 0 1 2-2z",
  approvals: "M12 3 5 6v6c0 4 3 7.5 7 9 4-1.5 7-5 7-9V6zM9 12l2 2 4-4",
  usage: "M4 20h16M7 16v-5M12 16V5M17 16V8",
  audit: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5",
  jobs: `${CIRCLE}M12 7v5l3 2`,
  alert: `${CIRCLE}M12 8v5M12 16v.2`,
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l4 4",
  back: "m14 6-6 6 6 6",
  terminal: "m5 7 5 5-5 5M13 17h6",
};

/** @param {string} name */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name] ?? "");
  return svg;
}
