"""Blocks of documents, and the schedules by which a fit visits them."""
