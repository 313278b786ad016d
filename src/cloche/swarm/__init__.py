"""Swarm optimisers for any fitness function. Nothing here is specific to greenhouses.

`Search` (ask and tell) and `minimise` run on NumPy. `cloche.swarm.compiled` runs the same optimisers in one JAX loop.
"""

from cloche.swarm.catalog import OPTIMISERS, get_optimiser, get_optimiser_name
from cloche.swarm.de import De
from cloche.swarm.ga import Ga
from cloche.swarm.gwo import Gwo
from cloche.swarm.optimiser import Optimiser, RandomSearch
from cloche.swarm.pso import CurvedInertia, LinearInertia, Pso
from cloche.swarm.search import Dimension, Search, minimise
from cloche.swarm.ssa import Ssa
from cloche.swarm.woa import Woa

__all__ = [
    "OPTIMISERS",
    "CurvedInertia",
    "De",
    "Dimension",
    "Ga",
    "Gwo",
    "LinearInertia",
    "Optimiser",
    "Pso",
    "RandomSearch",
    "Search",
    "Ssa",
    "Woa",
    "get_optimiser",
    "get_optimiser_name",
    "minimise",
]
