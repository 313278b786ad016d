"""The words, units and cell values that the reader recognizes. Every spelling is in vocabulary.toml.

In import order: `text` (normalization), `terms` (the lookup tables), `units`, `headers`.
"""
