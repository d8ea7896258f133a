kind: file
