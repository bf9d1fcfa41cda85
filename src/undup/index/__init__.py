"""The inverted index: ranking, postings, document frequencies and boilerplate."""
