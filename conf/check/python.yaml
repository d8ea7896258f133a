kind: python
