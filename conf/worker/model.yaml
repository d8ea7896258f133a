kind: model
