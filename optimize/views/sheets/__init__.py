"""Rows for a person to answer blind: as a spreadsheet, as a page, and read back from either."""
