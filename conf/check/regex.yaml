kind: regex
