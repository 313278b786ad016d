"""The registry of forecasting methods by name.

`cloche --help` imports this module, so it must not load NumPy or pandas: each method is imported on first use.
"""

import os
from collections.abc import Callable

from cloche.errors import InputError
lazy from cloche.models.baselines import Persistence, Yesterday
lazy from cloche.models.chronos import Chronos2, has_pretrained_extra
lazy from cloche.models.contract import Method
lazy from cloche.models.local.method import Local
lazy from cloche.models.published.bp import Bp, PsoBp
lazy from cloche.models.published.elm import Elm, FourierElm
lazy from cloche.models.published.rbf import Rbf, WoaRbf
lazy from cloche.models.published.recurrent import Gru, GwoLstm, Lstm, LstmGru

# Naming a class resolves its lazy import, so each name is wrapped in a function.
METHODS: dict[str, Callable[[], type[Method]]] = {
    "local": lambda: Local,
    "chronos2": lambda: Chronos2,
    "persistence": lambda: Persistence,
    "yesterday": lambda: Yesterday,
    "gwo-lstm": lambda: GwoLstm,
    "lstm-gru": lambda: LstmGru,
    "woa-rbf": lambda: WoaRbf,
    "fourier-elm": lambda: FourierElm,
    "pso-bp": lambda: PsoBp,
    "lstm": lambda: Lstm,
    "gru": lambda: Gru,
    "bp": lambda: Bp,
    "rbf": lambda: Rbf,
    "elm": lambda: Elm,
}
MODELS = ("auto", *METHODS)


def get_method_class(name: str) -> type[Method]:
    if name not in METHODS:
        raise InputError("models.unknown_model", name=repr(name), choices=MODELS)
    return METHODS[name]()


def get_member_names(model: str) -> tuple[str, ...]:
    """Return the names of the methods that `model` blends. Only `auto` can have more than one."""
    if model != "auto":
        return (model,)
    use_chronos = os.environ.get("CLOCHE_AUTO") != "local" and has_pretrained_extra()
    return ("local", "chronos2") if use_chronos else ("local",)
