kind: json
