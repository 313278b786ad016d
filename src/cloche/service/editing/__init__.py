"""The changes that a user makes to a house: its settings, its uploads and the deletion of its readings."""
