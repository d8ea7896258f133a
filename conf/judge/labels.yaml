kind: labels
