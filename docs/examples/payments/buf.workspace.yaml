# Paths are relative to the repository's root. See buf.gen.yaml for the command.
version: v2
modules:
  - path: proto
  - path: docs/examples/payments/proto
