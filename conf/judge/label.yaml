kind: label
