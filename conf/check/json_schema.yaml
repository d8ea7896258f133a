kind: json_schema
