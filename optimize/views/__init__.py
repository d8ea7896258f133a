"""Views of a journal. A failing view cannot fail a run."""
