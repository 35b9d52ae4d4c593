// The site's search. Pages were weighed when the site was written; this adds up the weights of a query's words.
"use strict";

const LEAST_SHARE_OF_BEST = 0.35;
const MAX_RESULTS = 30;
const UNSPACED = /[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]/gu;

/**
 * The words of a query, folded as the index is, without stop words unless it has no others.
 * @param {string} query
 * @returns {string[]}
 */
function wordsOf(query) {
  const spaced = query.replace(UNSPACED, " $& ");
  const folded = spaced.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f_]/gu, "").replaceAll("ß", "ss");
  const words = [...new Set(folded.match(/[\p{L}\p{N}\p{M}]+/gu))];
  const telling = words.filter((word) => !searchIndex.stopWords.includes(word));
  return telling.length > 0 ? telling : words;
}

/**
 * 1 if `stem` looks like the stem of `word`, less if the word is only its beginning, else 0.
 * @param {string} word
 * @param {string} stem
 * @returns {number}
 */
function likeness(word, stem) {
  // Stems differ from their words in a last letter: "queri" for "query", "cache" for "caching".
  const root = stem.length > 3 ? stem.replace(/[ie]$/u, "") : stem;
  if (word === stem || (root.length >= 3 && root.length * 2 > word.length && word.startsWith(root))) {
    return 1;
  }
  return word.length >= 2 && stem.startsWith(word) ? 0.5 : 0;
}

/**
 * The pages that answer a query, best first.
 * @param {string} query
 * @returns {IndexedPage[]}
 */
function search(query) {
  const totals = searchIndex.pages.map((page) => ({ page, score: 0 }));
  for (const word of wordsOf(query)) {
    const best = totals.map(() => 0);
    for (const [stem, postings] of searchIndex.terms) {
      const share = likeness(word, stem);
      for (const [page, weight] of share > 0 ? postings : []) {
        best[page] = Math.max(best[page], share * weight);
      }
    }
    totals.forEach((total, page) => (total.score += best[page]));
  }
  const ranked = totals.filter(({ score }) => score > 0).sort((a, b) => b.score - a.score);
  const strong = ranked.filter(({ score }) => score >= ranked[0].score * LEAST_SHARE_OF_BEST);
  return strong.slice(0, MAX_RESULTS).map(({ page }) => page);
}

/**
 * @param {IndexedPage} page
 * @returns {HTMLLIElement}
 */
function card(page) {
  const item = document.createElement("li");
  item.append(Object.assign(document.createElement("a"), { href: page.href, textContent: page.title }), " ");
  if (page.drifted) {
    item.append(Object.assign(document.createElement("span"), { className: "mark", textContent: "drifted" }));
  }
  item.append(Object.assign(document.createElement("p"), { textContent: page.gist }));
  return item;
}

/** @param {string} query */
function show(query) {
  const pages = search(query);
  const found = pages.length === 1 ? "1 page" : `${pages.length} pages`;
  const status = query.trim() === "" ? "Type a question or some words." : `${found} for “${query}”`;
  document.getElementById("status")?.replaceChildren(status);
  document.getElementById("results")?.replaceChildren(...pages.map(card));
}

const input = /** @type {HTMLInputElement} */ (document.getElementById("query"));
input.value = new URLSearchParams(location.search).get("q") ?? "";
input.addEventListener("input", () => show(input.value));
input.focus();
show(input.value);
