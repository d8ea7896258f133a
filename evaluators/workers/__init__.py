"""What makes an attempt: a model, a tool loop or an outside agent."""
