kind: numeric
