"""The optimisers by name."""

from cloche.errors import InputError
from cloche.swarm.de import De
from cloche.swarm.ga import Ga
from cloche.swarm.gwo import Gwo
from cloche.swarm.optimiser import Optimiser, RandomSearch
from cloche.swarm.pso import LinearInertia, Pso
from cloche.swarm.ssa import Ssa
from cloche.swarm.woa import Woa

OPTIMISERS: dict[str, Optimiser] = {
    "gwo": Gwo(),
    "woa": Woa(),
    "pso": Pso(),
    "pso-linear": Pso(LinearInertia()),
    "de": De(),
    "ga": Ga(),
    "ssa": Ssa(),
    "random": RandomSearch(),
}


def get_optimiser(optimiser: str | Optimiser) -> Optimiser:
    """Look up a name in `OPTIMISERS`. An `Optimiser` instance is returned unchanged."""
    if isinstance(optimiser, Optimiser):
        return optimiser
    if not isinstance(optimiser, str) or optimiser not in OPTIMISERS:
        raise InputError("swarm.unknown_optimiser", name=repr(optimiser), choices=list(OPTIMISERS))
    return OPTIMISERS[optimiser]


def get_optimiser_name(optimiser: str | Optimiser) -> str:
    """Return the name in `OPTIMISERS`, or else the instance's class name in lower case."""
    if isinstance(optimiser, str):
        return optimiser
    return next((name for name, known in OPTIMISERS.items() if known == optimiser), type(optimiser).__name__.lower())
