"use strict";

// An output that takes this share of the time is what holds the pipeline back.
const bottleneck = 0.8;

const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so nothing is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const count = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const rate = (n) => `${compact.format(n)}/s`;

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function span(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([n]) => seconds >= 2 * n) ?? [1, "s"];
  return `${count(Math.round(seconds / length))} ${unit}`;
}

// now is the server's time, since the reader's clock may differ.
let now = 0;
const behind = (time) => span(now - Date.parse(time));
const ago = (time) => (now - Date.parse(time) < 2000 ? "just now" : `${behind(time)} ago`);

const styleOf = (problem) => (["stopped", "blocked", "failed", "overdue"].includes(problem.condition) ? "bad" : "slow");
const throughputOf = (pipeline, stage) => pipeline.rates?.[stage.id] ?? { rate: 0, busy: 0 };

// verdict is the server's, which the rates refine while nothing is wrong.
function verdict(pipeline) {
  if (pipeline.problems.length > 0) return [styleOf(pipeline.problems[0]), pipeline.verdict];
  const slow = pipeline.stages.find((stage) => throughputOf(pipeline, stage).busy >= bottleneck);
  return slow && pipeline.verdict === "Reading" ? ["slow", `Held back by ${slow.detail}`] : ["good", pipeline.verdict];
}

function topLine(overview) {
  const all = overview.pipelines;
  if (all.length === 0) return ["slow", "Starting"];
  if (all.length === 1) return verdict(all[0]);
  const troubled = all.filter((pipeline) => verdict(pipeline)[0] !== "good");
  if (troubled.length === 0) return ["good", `All ${all.length} pipelines are running`];
  const worst = troubled.find((pipeline) => pipeline.name === overview.worst) ?? troubled[0];
  const [style, text] = verdict(worst);
  const others = troubled.length > 1 ? ` (and ${counted(troubled.length - 1, "other pipeline")})` : "";
  return [style, `${worst.name} · ${text}${others}`];
}

function showVerdict(style, text) {
  byId("verdict").className = style;
  if (byId("verdict").textContent !== text) byId("verdict").textContent = text; // screen readers announce each change
}

function drawLink(pipeline, chosen) {
  const [style, text] = verdict(pipeline);
  const link = element("a", "",
    element("p", "row", element("b", "", pipeline.name), element("small", "", rate(pipeline.rate))),
    element("p", style, text));
  link.href = `#${encodeURIComponent(pipeline.name)}`;
  if (chosen) link.setAttribute("aria-current", "true");
  return element("li", "", link);
}

// A server that is out of reach cannot say what waits there.
const isBlocked = (pipeline, stage) => pipeline.problems.some((problem) => problem.condition === "blocked" && problem.stage === stage.id);

function notesOn(pipeline, stage) {
  const { input, output } = stage;
  const { busy } = throughputOf(pipeline, stage);
  const failedFiles = stage.role === "rejects" ? output.written - pipeline.rejected : 0;
  return [
    output ? `${count(output.written)} written, ${count(output.committed)} committed, ${count(output.visible)} visible` : counted(stage.records, "record"),
    failedFiles > 0 && `${counted(pipeline.rejected, "bad record")} and ${counted(failedFiles, "note")} of a failed file`,
    input && (input.newest_data ? `newest data ${ago(input.newest_data)}` : "no data yet"),
    input?.expect_every && `expected every ${span(1000 * input.expect_every)}`,
    input && `backlog ${isBlocked(pipeline, stage) ? "unknown" : size(input.backlog_bytes)}`,
    input?.waiting_files && counted(input.waiting_files, "unfinished file"),
    stage.event_time && `event time ${behind(stage.event_time)} behind`,
    stage.revised && counted(stage.revised, "revision"),
    output?.rescued && counted(output.rescued, "rescued value"),
    busy >= 0.01 && `busy ${Math.round(100 * busy)}%`,
  ].filter(Boolean).join(" · ");
}

function drawNode(pipeline, stage) {
  const throughput = throughputOf(pipeline, stage);
  const problem = pipeline.problems.find((problem) => problem.stage === stage.id);
  const style = problem ? styleOf(problem) : throughput.busy >= bottleneck ? "slow" : throughput.rate > 0 ? "flowing" : "";
  const title = stage.kind ?? [stage.role, stage.branch].filter(Boolean).join(" ");
  return element("li", `node ${stage.output ? "sink" : ""} ${style}`,
    element("p", "row", element("b", "", title), problem ? problem.condition : rate(throughput.rate)),
    element("code", "", stage.kind ? stage.detail.replaceAll(/ (?=--[a-z-]+ )/g, "\n") : stage.detail),
    element("small", "", notesOn(pipeline, stage)));
}

// drawFlow puts each input that merges above the steps, and the other side of a join above that join.
function drawFlow(pipeline) {
  const stages = pipeline.stages ?? [];
  const railOf = (own) => own.flatMap((stage) => [...branches(stages.filter((other) => other.into === stage.id)), drawNode(pipeline, stage)]);
  const branches = (some) => [...new Set(some.map((stage) => stage.branch))].map((name) =>
    element("li", "branch", element("ol", "rail", ...railOf(some.filter((stage) => stage.branch === name)))));
  const merged = stages.filter((stage) => stage.branch && !stage.into);
  const main = stages.filter((stage) => !stage.branch && !stage.into);
  return [...branches(merged), ...railOf(main.filter((stage) => !stage.output)), ...railOf(main.filter((stage) => stage.output))];
}

function drawTotals(pipeline) {
  const stages = pipeline.stages ?? [];
  const unknown = stages.some((stage) => stage.input && isBlocked(pipeline, stage));
  const eventTimes = stages.map((stage) => stage.event_time).filter(Boolean).sort((a, b) => Date.parse(a) - Date.parse(b));
  const [revised, rescued] = [sum(stages, (stage) => stage.revised), sum(stages, (stage) => stage.output?.rescued)];
  return Object.entries({
    "Records read": count(pipeline.in),
    "Throughput": rate(pipeline.rate),
    "Backlog": unknown ? "unknown" : size(sum(stages, (stage) => stage.input?.backlog_bytes)),
    "Rejected": count(pipeline.rejected),
    "Failed files": !pipeline.share && count(pipeline.failed_files),
    "Last checkpoint": pipeline.last_checkpoint ? ago(pipeline.last_checkpoint) : "none yet",
    "Event time's lag": eventTimes.length > 0 && behind(eventTimes[0]),
    "Revisions": revised > 0 && count(revised),
    "Rescued values": rescued > 0 && count(rescued),
    "State stored": pipeline.state_bytes && size(pipeline.state_bytes),
    "State in memory": pipeline.memory_bytes && size(pipeline.memory_bytes),
    "State spilled": pipeline.spilled_bytes && size(pipeline.spilled_bytes),
  }).filter(([, value]) => value).map(([label, value]) => element("div", "", element("dt", "", label), element("dd", "", value)));
}

function drawChart(section, history, field, format) {
  section.hidden = !history;
  if (!history) return;
  const end = history.at(-1).at;
  const width = Math.max(30_000, end - history[0].at);
  const peak = Math.max(...history.map((point) => point[field]));
  const x = (point) => 100 - (100 * (end - point.at)) / width;
  const line = "M" + history.map((point) => `${x(point)},${100 - (100 * point[field]) / (peak || 1)}`).join("L");
  section.querySelector(".line").setAttribute("d", line);
  section.querySelector(".area").setAttribute("d", `${line}V100H${x(history[0])}Z`);
  section.querySelector("small").textContent = `peak ${format(peak)}`;
  section.querySelector(".axis span").textContent = `${span(width)} ago`;
}

function drawFile(file) {
  const [style, status] = file.not_yet_visible ? ["slow", "committed, not yet visible"] : [{ done: "good", failed: "bad" }[file.status] ?? "", file.status];
  const notes = [counted(file.records, "record"), file.rejected && `${count(file.rejected)} rejected`, file.committed && ago(file.committed)];
  return element("li", "",
    element("code", "", file.path),
    element("p", "row", element("span", style, status), element("small", "", notes.filter(Boolean).join(" · "))));
}

// rest accounts for what a list leaves out of a total.
const rest = (n, text) => (n > 0 ? [element("li", "", element("small", "", `${count(n)} ${text}`))] : []);

function drawFailures(pipeline) {
  const failures = pipeline.failures ?? [];
  return [
    ...failures.map((failure) => element("li", "", element("code", "", failure.path), element("p", "bad", failure.cause))),
    ...rest(pipeline.failed_files - failures.length, "more: see streamer status --files"),
  ];
}

function drawCauses(pipeline) {
  const causes = pipeline.causes ?? [];
  return [
    ...causes.map((cause) => element("li", "",
      element("p", "", element("b", "", `${count(cause.count)} × `), cause.text),
      element("code", "", cause.line ? `${cause.file}:${cause.line}` : cause.file))),
    ...rest(pipeline.rejected - sum(causes, (cause) => cause.count), "with other causes"),
  ];
}

// fill leaves alone what has not changed, so that its text can be selected.
function fill(id, children) {
  const old = byId(id).children;
  if (old.length !== children.length || children.some((child, i) => !child.isEqualNode(old[i]))) {
    byId(id).replaceChildren(...children);
  }
}

function drawPipeline(pipeline, isAlone) {
  const orElse = (items, text) => (items.length > 0 ? items : [element("li", "", element("small", "", text))]);
  const problems = pipeline.problems.slice(isAlone ? 1 : 0).map((problem) => element("li", styleOf(problem), problem.text));
  if (pipeline.event_time_held_by) problems.push(element("li", "", `Event time waits for ${pipeline.event_time_held_by}`));
  byId("name").textContent = pipeline.name;
  byId("scope").textContent = pipeline.share ? "this worker's share, since it started" : "";
  byId("failed").hidden = pipeline.failed_files === 0;
  fill("problems", problems);
  fill("totals", drawTotals(pipeline));
  fill("flow", drawFlow(pipeline));
  fill("failures", drawFailures(pipeline));
  fill("causes", orElse(drawCauses(pipeline), "None"));
  fill("files", orElse(pipeline.recent?.map(drawFile) ?? [], "None in this run"));
  drawChart(byId("throughput"), pipeline.history, "rate", rate);
  drawChart(byId("backlog"), pipeline.history, "backlog", size);
}

function draw(overview) {
  const all = overview.pipelines;
  const chosen = all.find((pipeline) => pipeline.name === overview.chosen);
  now = Date.parse(overview.at);
  document.title = all.length === 1 ? `${chosen.name} · streamer` : "streamer";
  showVerdict(...topLine(overview));
  document.querySelector("nav").hidden = all.length < 2;
  document.querySelector("main").hidden = !chosen;
  fill("pipelines", all.length < 2 ? [] : all.map((pipeline) => drawLink(pipeline, pipeline === chosen)));
  if (chosen) drawPipeline(chosen, all.length === 1);
}

// shown keeps the page on one pipeline, until the reader picks another.
let shown = "";

async function refresh() {
  const wanted = location.hash.slice(1);
  const overview = await fetch(`status.json?pipeline=${wanted || encodeURIComponent(shown)}`, { signal: AbortSignal.timeout(10_000) })
    .then((response) => response.json())
    .catch(() => null);
  if (wanted !== location.hash.slice(1)) return;
  document.body.classList.toggle("stale", !overview);
  if (!overview) return showVerdict("bad", "The process does not answer");
  shown = overview.chosen;
  draw(overview);
}

async function keepRefreshing() {
  await refresh().finally(() => setTimeout(keepRefreshing, 1000));
}

addEventListener("hashchange", async () => {
  await refresh();
  byId("name").scrollIntoView({ block: "nearest" });
});
keepRefreshing();
