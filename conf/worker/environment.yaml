kind: environment
