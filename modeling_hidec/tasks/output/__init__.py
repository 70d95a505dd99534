"""Answers as files: JSON lines, tables, workbooks and the sheets that people fill in."""
