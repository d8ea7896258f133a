"""Reading tables, in each format, into rows."""
