"""What drives E2B's published clients: see "E2B's clients" in docs/testing.md."""
