"""Every model on planted and real corpora, and the page that shows it: docs/comparison.md."""
