// The example browser. Corpus text enters the page only as text nodes.
"use strict";

const PAGE_SIZE = 20;
const CONTEXT_LINES = 2;
const ANY = "*";
const CORRECT_OUTCOMES = ["right", "translated"];

const getElement = (id) => document.getElementById(id);
const examplesBySplit = JSON.parse(getElement("data").textContent);
const language = getElement("examples").dataset.language;
const filters = getElement("filters").elements;
const getExamples = () => examplesBySplit[getElement("split").value];
let matchingIndices = [];

function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function matchesResultFilters({ name }, [outcome, gold, predicted]) {
  const matchesFilter = (filter, value) => filter.value === ANY || filter.value === value;
  const outcomeMatches = filters.outcome.value === "error" ? !CORRECT_OUTCOMES.includes(outcome) : matchesFilter(filters.outcome, outcome);
  return outcomeMatches && matchesFilter(filters.output, name) && matchesFilter(filters.gold, gold) && matchesFilter(filters.predicted, predicted);
}

function matchesFilters(example) {
  const outputs = example.rows.map((row) => row.segments.filter((segment) => !Array.isArray(segment)).join(""));
  const text = [example.source, example.reference, ...outputs].join("\n");
  if (!text.trim() || !text.toLowerCase().includes(filters.text.value.toLowerCase())) return false;
  if (["output", "gold", "predicted", "outcome"].every((name) => filters[name].value === ANY)) return true;
  return example.rows.some((row) => row.results.some((result) => matchesResultFilters(row, result)));
}

function renderSegment(segment) {
  if (!Array.isArray(segment)) return segment;
  const [pronoun, outcome] = segment;
  return createElement("mark", { className: outcome, title: outcome }, pronoun);
}

function renderResult([outcome, gold, predicted]) {
  const text = gold && predicted ? `${predicted} for ${gold}` : `${gold || predicted} ${outcome}`;
  return createElement("span", { className: `mark-result ${outcome}` }, text);
}

function renderAlignment({ source, target, links, marks }) {
  const linkKeys = new Set(links.map(String));
  const getColumnClass = (j) => (marks.some((mark) => mark.english_position === j) ? "dropped" : "");
  const headers = target.map((word, j) =>
    createElement("th", { scope: "col", className: getColumnClass(j) }, createElement("span", {}, word)));
  const rows = source.map((word, i) => createElement("tr", {},
    createElement("th", { scope: "row", lang: language }, word),
    ...target.map((_, j) => createElement("td", { className: `${linkKeys.has(`${i},${j}`) ? "link" : ""} ${getColumnClass(j)}` }))));
  return createElement("table", { className: "matrix alignment" }, createElement("tr", {}, createElement("td", {}), ...headers), ...rows);
}

function renderExplanation({ pronoun, english, role, candidates }) {
  const candidateNodes = candidates.flatMap(([leftContext, candidate, rightContext, score]) =>
    [createElement("br", {}), leftContext, renderSegment([candidate, ""]), rightContext, createElement("small", {}, ` ${score.toFixed(2)}`)]);
  const heading = english ? `${pronoun} is projected from “${english}”${role ? ` (${role})` : ""}` : pronoun;
  return createElement("p", { lang: language }, createElement("b", {}, heading), ...candidateNodes);
}

// A line that is empty on both sides ends a document, and context never crosses it.
function getContextLines(index) {
  const preceding = getExamples().slice(Math.max(index - CONTEXT_LINES, 0), index);
  return preceding.slice(preceding.findLastIndex((line) => !(line.source + line.reference).trim()) + 1);
}

function renderExample(index) {
  const { source, reference, rows, alignment } = getExamples()[index];
  const list = createElement("dl", {});
  const addEntry = (name, properties, ...content) =>
    list.append(createElement("dt", {}, name), createElement("dd", properties, ...content));
  for (const line of getContextLines(index)) {
    addEntry("Context", { className: "context" }, createElement("span", { lang: language }, line.source), "   ", line.reference);
  }
  addEntry(createElement("b", {}, `Line ${index + 1}`), { lang: language }, source);
  addEntry("Reference", {}, reference);
  for (const { name, segments, results } of rows) {
    const errors = results.filter(([outcome, gold]) => !CORRECT_OUTCOMES.includes(outcome) && (gold || outcome !== "misplaced"));
    addEntry(name, { lang: segments.length > 1 ? language : "" }, ...segments.map(renderSegment), ...errors.map(renderResult));
  }
  const article = createElement("article", {}, list);
  if (alignment) {
    article.append(createElement("details", { open: alignment.marks.length > 0 },
      createElement("summary", {}, "Word alignment and annotation candidates"), renderAlignment(alignment), ...alignment.marks.map(renderExplanation)));
  }
  return article;
}

function showNextPage() {
  const renderedCount = getElement("list").childElementCount;
  getElement("list").append(...matchingIndices.slice(renderedCount, renderedCount + PAGE_SIZE).map(renderExample));
  getElement("more").hidden = renderedCount + PAGE_SIZE >= matchingIndices.length;
}

function applyFilters() {
  matchingIndices = getExamples().flatMap((example, index) => (matchesFilters(example) ? [index] : []));
  getElement("count").value = `${matchingIndices.length} ${matchingIndices.length === 1 ? "line" : "lines"}`;
  getElement("list").replaceChildren();
  showNextPage();
}

// A value that occurs in no listed example is added as an option, so that the filter displays it.
function setFilters(values = {}) {
  for (const name of ["output", "gold", "predicted", "outcome"]) {
    const select = filters[name];
    const value = values[name] ?? ANY;
    if (![...select.options].some((option) => option.value === value)) select.add(new Option(value || "none", value));
    select.value = value;
  }
  filters.text.value = "";
  applyFilters();
}

function fillOptions(select, values) {
  const options = [...new Set(values)].map((value) => new Option(value || "none", value));
  select.replaceChildren(new Option("any", ANY), ...options);
}

function showSplit() {
  for (const container of document.querySelectorAll("[data-split]")) {
    container.hidden = container.dataset.split !== getElement("split").value;
  }
  const rows = getExamples().flatMap((example) => example.rows).filter((row) => row.results.length);
  const results = rows.flatMap((row) => row.results);
  fillOptions(filters.output, rows.map((row) => row.name));
  fillOptions(filters.gold, results.map((result) => result[1]).sort());
  fillOptions(filters.predicted, results.map((result) => result[2]).sort());
  setFilters();
}

getElement("split").addEventListener("change", showSplit);
getElement("filters").addEventListener("input", applyFilters);
getElement("filters").addEventListener("submit", (event) => event.preventDefault());
getElement("clear").addEventListener("click", () => setFilters());
getElement("more").addEventListener("click", showNextPage);
for (const cell of document.querySelectorAll("[data-stage] button")) {
  cell.addEventListener("click", () => {
    setFilters({ output: cell.closest("table").dataset.stage, ...cell.dataset });
    getElement("examples").scrollIntoView();
  });
}
showSplit();
