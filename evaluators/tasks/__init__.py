"""Reading files, hashes, families and splits."""
