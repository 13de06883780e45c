"""A reader for each format of file. Each gives a schema, and frames with their line numbers."""
