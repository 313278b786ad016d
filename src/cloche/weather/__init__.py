"""Weather forecasts: from files and from providers, and as the covariates of a model."""
