"""What may be known of an attempt without its key: answers and checks."""
