"""Tools and environments, in which a model acts."""
