"""The learning rate, and the two optimizers: one for the backbone, one for the head."""

import math
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from deeplab.methods.base import ParameterGroup
from deeplab.protos.trainer_pb2 import SolverOptions

Updater = Callable[[tf.Tensor, keras.Variable, tf.Tensor], None]
"""For one step: takes a gradient, its variable and the learning rate."""


def learning_rate(
    solver: SolverOptions, step: tf.Tensor, multiplier: float = 1.0, *, is_backbone: bool = False
) -> tf.Tensor:
    """The rate for the update that follows `step` finished ones."""
    peak, step = solver.base_learning_rate * multiplier, tf.cast(step, tf.float32)
    wait, rise, start = 0, solver.warmup_steps, 0
    if solver.backbone_warmup_steps:
        wait, rise = (rise, solver.backbone_warmup_steps) if is_backbone else (0, rise)
        start = wait + rise
    progress = (step - start) / max(solver.training_number_of_steps - start, 1)
    progress = tf.clip_by_value(progress, 0.0, 1.0)
    if solver.learning_policy == "cosine":
        rate = peak * 0.5 * (1 + tf.cos(math.pi * progress))
    else:
        end = solver.poly_end_learning_rate
        rate = (peak - end) * (1 - progress) ** solver.poly_learning_power + end
    return tf.where(step < wait + rise, peak * tf.nn.relu(step - wait) / max(rise, 1), rate)


def is_kernel(variable: keras.Variable) -> bool:
    """Whether weight decay applies: not to biases, norms, embeddings or learnt queries."""
    return variable.name.endswith(("kernel", "weight"))


class Adam(keras.optimizers.Adam):
    """Keras's Adam on TensorFlow's fused kernel: one pass over a variable instead of a dozen."""

    def slots(self, variable: keras.Variable) -> dict[str, keras.Variable]:
        index = self._get_variable_index(variable)
        return {"m": self._momentums[index], "v": self._velocities[index]}

    def updater(self) -> Updater:
        count = tf.cast(self.iterations + 1, tf.float32)
        beta1, beta2, epsilon = map(tf.constant, (self.beta_1, self.beta_2, self.epsilon))
        shared = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        shared |= {"beta1_power": beta1**count, "beta2_power": beta2**count}

        def update(gradient: tf.Tensor, variable: keras.Variable, rate: tf.Tensor) -> None:
            slots = {name: slot.value.handle for name, slot in self.slots(variable).items()}
            tf.raw_ops.ResourceApplyAdam(
                var=variable.value.handle, grad=gradient, lr=rate, **slots, **shared
            )

        return update


class SGD(keras.optimizers.SGD):
    def __init__(self) -> None:
        super().__init__(momentum=0.9)

    def slots(self, variable: keras.Variable) -> dict[str, keras.Variable]:
        return {"momentum": self.momentums[self._get_variable_index(variable)]}

    def updater(self) -> Updater:
        return self.update_step


class GroupOptimizer:
    """Updates one group from gradients that are already the same on every replica.

    It updates each variable itself. `Optimizer.apply` would synchronise the replicas
    again, which TensorFlow does not allow inside the branch that skips a bad step.
    """

    def __init__(self, group: ParameterGroup, solver: SolverOptions) -> None:
        self.group, self._solver = group, solver
        self.variables = list(group.variables.values())
        self.optimizer = SGD() if solver.optimizer == "sgd" else Adam()
        self.optimizer.build(self.variables)

    def learning_rate(self, step: tf.Tensor) -> tf.Tensor:
        is_backbone = self.group.title == "backbone"
        return learning_rate(self._solver, step, self.group.multiplier, is_backbone=is_backbone)

    def update(self, gradients: Sequence[tf.Tensor], step: tf.Tensor) -> None:
        """Follow it with `count_update`."""
        full_rate, decay = self.learning_rate(step), self._solver.adamw_weight_decay
        update, shares = self.optimizer.updater(), self.group.shares
        for gradient, (key, variable) in zip(gradients, self.group.variables.items(), strict=True):
            rate = full_rate * shares[key] if key in shares else full_rate
            if decay and is_kernel(variable):
                variable.assign(variable - variable * (rate * decay))
            update(gradient, variable, rate)

    def count_update(self, happened: tf.Tensor) -> None:
        # Keras's own `assign_add` would consult the other replicas, which XLA does not allow.
        count = self.optimizer.iterations.value
        tf.raw_ops.AssignAddVariableOp(resource=count.handle, value=tf.cast(happened, count.dtype))

    def state(self) -> dict[str, keras.Variable]:
        """Everything that a resumed run needs, by checkpoint key."""
        root = "optimizer" if self.group.title == "head" else "backbone_optimizer"
        slots = {
            f"{root}/{name}/{key}": slot
            for key, variable in self.group.variables.items()
            for name, slot in self.optimizer.slots(variable).items()
        }
        return {f"{root}/updates": self.optimizer.iterations, **slots}
