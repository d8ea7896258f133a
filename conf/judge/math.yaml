kind: math
