"""Fitting a representation alone, and opening a saved one."""

from pathlib import Path
from typing import Unpack

import numpy as np

from offline_lowrank.algorithms import representation as fitting
from offline_lowrank.algorithms.preprocessing import Preprocessed, preprocess
from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.algorithms.registry import check_learnable
from offline_lowrank.api import names, representation_storage
from offline_lowrank.api.argument_types import Dataset, Location
from offline_lowrank.api.config import config_of
from offline_lowrank.api.keywords import RepresentKeywords, shared_keywords
from offline_lowrank.api.options import Options
from offline_lowrank.api.predictors import FunctionPredictor, Predictor, chain_predictor, table_predictor
from offline_lowrank.api.representation import Representation
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.chain_model import ChainModel
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.linear import LinearModel
from offline_lowrank.models.representation import Representation as Fitted
from offline_lowrank.planning.registry import planner_for
from offline_lowrank.settings import Settings
from offline_lowrank.workflows.threads import one_blas_thread


@shared_keywords(history=1)
def represent(dataset: Dataset, **keywords: Unpack[RepresentKeywords]) -> Representation:
    """Steps 1 and 2 of REP-LCB: fit φ̂, and sum its second moments over the data. The arguments are `run`'s.

    `auto` never takes the `chain` here, since its features do not depend on the action.
    """
    config = config_of(options := Options(**keywords))
    data = names.dataset(dataset, options.columns, options.download, options.progress)[0]
    check_learnable(data, config)
    return fitted_representation(data, config)


def load_representation(path: Location) -> Representation:
    """What `Representation.save` wrote. It needs no dataset."""
    return Representation(*representation_storage.read(Path(path).expanduser()))


@one_blas_thread()
def fitted_representation(data: Transitions, config: Config) -> Representation:
    states = preprocess(data, config)
    return public_representation(states, fitting.represent(states.data, config, one_step=True), config.settings)


def public_representation(states: Preprocessed, fitted: Fitted, settings: Settings) -> Representation:
    model, moment = fitted.selection.model, fitted.moment()
    predictor: Predictor
    if isinstance(model, FiniteModel):
        predictor = table_predictor(model)
    elif isinstance(model, ChainModel):
        predictor = chain_predictor(model)
    elif isinstance(model, LinearModel):
        predictor = FunctionPredictor(model)
    else:
        from offline_lowrank.api.network_predictor import network_predictor
        from offline_lowrank.models.simulator import LearnedSimulator

        assert isinstance(model, LearnedSimulator)
        predictor = network_predictor(model)
    ridge = planner_for(model, settings).default_ridge(moment)
    covariance = moment + ridge * (1 if moment.ndim == 1 else np.eye(len(moment)))
    return Representation(
        model.name, covariance, ridge, states.preprocessor, predictor, states.logged.observation_names
    )
