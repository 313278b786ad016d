"""A greenhouse model: its weather, its controller and its balance of heat, moisture and CO2."""
