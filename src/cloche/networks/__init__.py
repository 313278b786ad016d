"""The LSTM, GRU, MLP, RBF and ELM networks, and the ways to fit them: by gradient, least squares or swarm search.

`data`, `readout`, `mlp`, `rbf` and `elm` need only NumPy. The other modules import JAX.
"""
