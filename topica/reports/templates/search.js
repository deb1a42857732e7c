// Search takes whole words and phrases, in any letter case and with or without accents.
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().replaceAll("’", "'");
const wordsOf = (text) => fold(text).match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}";
const unspaced = new RegExp(`[${UNSPACED}]`, "u");
const LEAST_PERCENT = 5; // of a word's uses, for a topic to match it alone
const LEAST_SHARE = 0.2; // a small topic's top documents may be mostly about something else

// It matches the words in order in a folded text. Chinese words have no spaces around them.
function phrasePattern(words) {
  const letter = `(?![${UNSPACED}])[\\p{L}\\p{M}\\p{N}]`;
  const before = unspaced.test([...words[0]][0]) ? "" : `(?<!${letter})`;
  const after = unspaced.test([...words.at(-1)].at(-1)) ? "" : `(?!${letter})`;
  const gap = `[^\\p{L}\\p{N}.!?]${unspaced.test(words.join("")) ? "*" : "+"}`;
  return new RegExp(before + words.join(gap) + after, "gu");
}

// For each UTF-16 unit of a text, whether it lies in a match of the query.
function hits(text, query) {
  const words = wordsOf(query), found = new Array(text.length).fill(false), origins = [];
  if (!words.length) return found;
  let folded = "", at = 0;
  for (const character of text) {
    const piece = fold(character);
    folded += piece;
    for (let i = 0; i < piece.length; i++) origins.push(at);
    at += character.length;
  }
  for (const match of folded.matchAll(phrasePattern(words))) {
    found.fill(true, origins[match.index], origins[match.index + match[0].length] ?? text.length);
  }
  return found;
}

let lookUp;

// The vocabulary's entries by their words, joined by spaces; and those of phrases by each part.
function buildLookUp() {
  const whole = new Map(), parts = new Map();
  const add = (map, key, entry) => map.get(key)?.push(entry) ?? map.set(key, [entry]);
  const stacked = data.index.words.every(([word]) => word.includes(":"));
  for (const entry of data.index.words) {
    const words = wordsOf(stacked ? entry[0].slice(entry[0].indexOf(":") + 1) : entry[0]);
    add(whole, words.join(" "), entry);
    if (words.length > 1) for (const word of new Set(words)) add(parts, word, entry);
  }
  return { whole, parts, stopwords: new Set(data.index.stopwords.map(fold)), texts: [] };
}

// How the vocabulary may spell a typed word: as it is, as a plural or a singular, or as a stem.
function spellings(word) {
  const forms = [word, `${word}s`, ...(word.length > 3 ? [word.replace(/s$/, "")] : [])];
  if (!data.index.stemmed) return forms;
  const stems = [1, 2, 3, 4, 5].filter((cut) => word.length - cut > 3);
  return [...forms, word.replace(/y$/, "i"), word.replace(/(?<=...)(es|ed|ing)$/, ""), ...stems.map((cut) => word.slice(0, -cut))];
}

// The query as runs of words that the vocabulary has, longest first; and the words that it lacks.
function termsOf(words) {
  const known = (key) => lookUp.whole.has(key);
  const pieces = words.flatMap((word) => (unspaced.test(word) && !known(word) ? [...word] : [word]));
  const terms = [], absent = [];
  for (let start = 0, end; start < pieces.length; start = Math.max(end, start + 1)) {
    let key;
    for (end = pieces.length; end > start; end--) {
      const run = pieces.slice(start, end), stems = run.map((word) => spellings(word).find(known) ?? word);
      const joined = unspaced.test(run.join("")) ? [run.join("")] : [];
      if ((key = [...joined, ...spellings(run.join(" ")).slice(0, run.length > 1 ? 3 : undefined), stems.join(" ")].find(known))) break;
    }
    const word = pieces[start];
    if (key) terms.push(lookUp.whole.get(key));
    else if (lookUp.stopwords.has(word)) continue;
    else if (lookUp.parts.has(word)) terms.push(lookUp.parts.get(word).slice(0, 3));
    else absent.push(word);
  }
  return { terms, absent };
}

// By topic: its largest percentage of the uses of any of these entries, and that entry's word.
function sharesOf(entries) {
  const shares = new Map();
  for (const [word, ...pairs] of entries) {
    for (let i = 0; i < pairs.length; i += 2) {
      if (pairs[i + 1] > (shares.get(pairs[i])?.share ?? 0)) shares.set(pairs[i], { share: pairs[i + 1], word });
    }
  }
  return shares;
}

// The topics that match, best first, each with the reason; and whether the model lacks a word.
function matches(query) {
  lookUp ??= buildLookUp();
  const words = wordsOf(query), found = new Map();
  if (!words.length) return { found, lacking: false };
  const add = (k, reason) => found.has(k) || found.set(k, reason);
  const pattern = phrasePattern(words);
  order.filter((k) => String(k) === query.trim()).forEach((k) => add(k, "its number"));
  order.filter((k) => fold(topics[k].name).search(pattern) >= 0).forEach((k) => add(k, "in its name"));

  const { terms, absent } = termsOf(words), shares = terms.map(sharesOf);
  const least = shares.length > 1 ? 0 : LEAST_PERCENT;
  const strength = (k) => shares.reduce((product, own) => product * (own.get(k)?.share ?? 0), 1);
  const holding = shares.length && !absent.length ? order.filter((k) => strength(k) > least) : [];
  for (const k of holding.sort((a, b) => strength(b) - strength(a))) {
    add(k, shares.map((own) => `${own.get(k).share}% of “${own.get(k).word}”`).join(", "));
  }
  for (const k of order) {
    lookUp.texts[k] ??= (topics[k].documents ?? []).filter(({ share }) => signed || share >= LEAST_SHARE)
      .map(({ text }) => fold(text));
    if (lookUp.texts[k].some((text) => text.search(pattern) >= 0)) add(k, "in a top document");
  }
  return { found, lacking: absent.length > 0 || !terms.length };
}
