kind: checklist
