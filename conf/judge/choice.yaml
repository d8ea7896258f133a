kind: choice
