"""The experts: simple forecasters that are fitted to the context window at every forecast.

The first `target_count` columns of the context window are the targets. A lead axis has `STEPS_PER_DAY` entries.
"""
