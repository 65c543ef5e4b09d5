"""The server that E2B's code interpreter clients talk to. See docs/code-interpreter.md."""
