// What search_index.rs writes to search-index.js.

interface IndexedPage {
  href: string;
  title: string;
  gist: string;
  drifted: boolean;
}

declare const searchIndex: {
  stopWords: string[];
  pages: IndexedPage[];
  terms: [stem: string, postings: [page: number, weight: number][]][];
};
