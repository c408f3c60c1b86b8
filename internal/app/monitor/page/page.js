"use strict";

// An output that takes this share of the time is what holds the pipeline back.
const bottleneck = 0.8;

const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so nothing is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const count = (n) => n.toLocaleString("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const rate = (n) => `${compact.format(n)}/s`;

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function ago(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 2) return "just now";
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([n]) => seconds >= 2 * n) ?? [1, "s"];
  return `${Math.round(seconds / length)} ${unit} ago`;
}

const since = (status, time) => (time ? ago(Date.parse(status.at) - Date.parse(time)) : "none yet");

function verdict(status, nodes) {
  const down = nodes.find((node) => node.down);
  const slow = nodes.find((node) => node.busy >= bottleneck);
  if (down) return ["bad", `Blocked: cannot reach ${down.detail}`];
  if (status.unready) return ["slow", `Not ready: ${status.unready}`];
  if (slow) return ["slow", `Held back by ${slow.detail}`];
  return ["good", status.backlog > 0 || nodes[0].rate > 0 ? "Reading" : "Caught up"];
}

function showVerdict(mood, text) {
  byId("verdict").className = mood;
  if (byId("verdict").textContent !== text) byId("verdict").textContent = text; // screen readers announce each change
}

function drawNode(node) {
  const mood = node.down ? "bad" : node.busy >= bottleneck ? "slow" : "";
  const note = node.down ? "cannot reach its server" : node.busy >= 0.01 ? `busy ${Math.round(100 * node.busy)}%` : "";
  return element("li", node.rate > 0 && !node.down ? "flowing" : "",
    element("div", `node ${mood}`,
      element("p", "", element("b", "", node.kind), rate(node.rate)),
      element("code", "", node.detail),
      element("p", "", element("small", "", `${count(node.records)} records`), element("small", mood, note))));
}

function drawChart(section, history, field, format) {
  const end = history.at(-1).at;
  const span = Math.max(30_000, end - history[0].at);
  const peak = Math.max(...history.map((point) => point[field]));
  const x = (point) => 100 - (100 * (end - point.at)) / span;
  const line = "M" + history.map((point) => `${x(point)},${100 - (100 * point[field]) / (peak || 1)}`).join("L");
  section.querySelector(".line").setAttribute("d", line);
  section.querySelector(".area").setAttribute("d", `${line}V100H${x(history[0])}Z`);
  section.querySelector("small").textContent = `peak ${format(peak)}`;
  section.querySelector(".axis span").textContent = ago(span);
}

function drawFile(status, file) {
  return element("tr", "",
    element("td", "", element("code", "", file.path), element("small", "bad", file.cause ?? "")),
    element("td", file.status, file.status),
    element("td", "", count(file.records)),
    element("td", file.rejected ? "bad" : "", count(file.rejected)),
    element("td", "", since(status, file.committed)));
}

function drawCause(cause) {
  return element("li", "", cause.text, element("code", "", cause.line ? `${cause.file}:${cause.line}` : cause.file));
}

// fill leaves alone what has not changed, so that its text can be selected.
function fill(id, children) {
  const old = byId(id).children;
  if (old.length !== children.length || children.some((child, i) => !child.isEqualNode(old[i]))) {
    byId(id).replaceChildren(...children);
  }
}

function draw(status) {
  const nodes = status.nodes.map((node, i) => ({ ...node, ...status.paces[i] }));
  const isOutput = (node) => node.kind === "output" || node.kind === "rejects";
  const none = () => element("small", "", "None in this run");
  document.title = `${status.name} · streamer`;
  byId("name").textContent = status.name;
  showVerdict(...verdict(status, nodes));
  fill("totals", Object.entries({
    "Records read": count(nodes[0].records),
    "Throughput": rate(nodes[0].rate),
    "Files read": count(status.files),
    "Backlog": nodes[0].down ? "unknown" : size(status.backlog),
    "Rejected": count(status.rejected),
    "Last checkpoint": since(status, status.checkpoint),
  }).map(([label, value]) => element("div", "", element("dt", "", label), element("dd", "", value))));
  fill("chain", nodes.filter((node) => !isOutput(node)).map(drawNode));
  fill("outputs", nodes.filter(isOutput).map(drawNode));
  drawChart(byId("throughput"), status.history, "rate", rate);
  drawChart(byId("backlog"), status.history, "backlog", size);
  fill("files", status.recent?.map((file) => drawFile(status, file)) ?? [element("tr", "", element("td", "", none()))]);
  fill("causes", status.causes?.map(drawCause) ?? [element("li", "", none())]);
}

async function refresh() {
  const status = await fetch("status.json", { signal: AbortSignal.timeout(10_000) })
    .then((response) => response.json())
    .catch(() => null);
  setTimeout(refresh, 1000);
  document.body.classList.toggle("stale", !status);
  if (status) draw(status);
  else showVerdict("bad", "The process does not answer");
}

refresh();
