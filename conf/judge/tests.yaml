kind: tests
