kind: f1
