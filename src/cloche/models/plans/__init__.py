"""Plans: reading and editing them, and forecasting under them with the physical model."""
