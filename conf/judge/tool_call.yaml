kind: tool_call
