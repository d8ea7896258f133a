kind: research
