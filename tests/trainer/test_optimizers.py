import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from deeplab.methods.base import ParameterGroup
from deeplab.protos.trainer_pb2 import SolverOptions
from tests.support.reference import RECORDED, assert_close
from trainer.training.optimizers import GroupOptimizer, learning_rate

SOLVER = json.loads((RECORDED / "solver.json").read_text())


@pytest.mark.parametrize("case", SOLVER["schedules"])
def test_recorded_learning_rates(case):
    solver = text_format.Parse(case["solver_options"], SolverOptions())
    rates = learning_rate(solver, tf.constant(case["steps"]), case["multiplier"])
    assert_close(rates, case["learning_rate"])


@pytest.mark.parametrize("case", SOLVER["updates"], ids=["adam", "sgd", "adamw"])
def test_recorded_updates(case):
    solver = text_format.Parse(case["solver_options"], SolverOptions())
    initial = np.float32(case["initial"])
    variables = {name: keras.Variable(initial, name=name) for name in ("kernel", "bias")}
    optimizer = GroupOptimizer(ParameterGroup("head", variables, 1.0), solver)
    for step, gradient in enumerate(case["gradients"]):
        optimizer.update([tf.constant(gradient)] * 2, tf.constant(step))
        optimizer.count_update(tf.constant(True))
        for name, variable in variables.items():
            assert_close(variable.numpy(), case[f"{name}_after_step"][step])
