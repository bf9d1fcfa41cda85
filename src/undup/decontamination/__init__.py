"""Finding and removing the documents that contain a benchmark's items."""
