"""The clients of Open-Meteo and MET Norway. No other code requests weather over the network."""
