kind: exact
