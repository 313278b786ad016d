"""The published methods and their baselines as scikit-learn regressors. They need the extra `sklearn`."""

from cloche.estimators.feedforward import (
    BpRegressor,
    ElmRegressor,
    FourierElmRegressor,
    PsoBpRegressor,
    RbfRegressor,
    WoaRbfRegressor,
)
from cloche.estimators.recurrent import GruRegressor, GwoLstmRegressor, LstmGruRegressor, LstmRegressor

__all__ = [
    "BpRegressor",
    "ElmRegressor",
    "FourierElmRegressor",
    "GruRegressor",
    "GwoLstmRegressor",
    "LstmGruRegressor",
    "LstmRegressor",
    "PsoBpRegressor",
    "RbfRegressor",
    "WoaRbfRegressor",
]
