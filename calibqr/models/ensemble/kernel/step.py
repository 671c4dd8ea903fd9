"""The training step on the CPU."""

import numpy as np

from calibqr.models.encoder.encoder import INDICATOR_SIZE
from calibqr.models.ensemble.kernel.layout import Layout, padded
from calibqr.models.ensemble.layers import knots_tau, sharing, stairs
from calibqr.models.ensemble.parameters import Parameters
from calibqr.models.ensemble.plan import Plan
from calibqr.models.kernel.library import WORK_PER_CALL, call
from calibqr.models.kernel.structs import Training
from calibqr.plain import Floats

_WEIGHTS, _GRADIENT, _MEAN, _SQUARE, _AVERAGE, _RATE, _DECAY = _STATES = range(7)


class KernelStep:
    """Each member trains alone, on whichever thread is free; see `Step`."""

    def __init__(self, plan: Plan) -> None:
        self._layout = layout = Layout(plan.start)
        self._state, knots = layout.zeros(len(_STATES)), layout.sizes.knots
        starts = {_WEIGHTS: plan.start, _AVERAGE: plan.start, _RATE: plan.rate, _DECAY: plan.decay}
        for state, values in starts.items():
            layout.fill(self._state[:, state], values)
        self._averaged = layout.views(self._state[:, _AVERAGE])
        self._arrays = plan.arrays | {
            "state": self._state,
            "stairs": padded(stairs(knots).T),
            "stairs_back": padded(stairs(knots)),
            "sharing": padded(sharing(knots).T),
            "sharing_back": padded(sharing(knots)),
            "taus": padded(knots_tau(knots)),
            "indicator_size": np.array([INDICATOR_SIZE], np.float32),
        }
        self._job = Training(
            sizes=layout.sizes,
            dense_width=plan.arrays["dense"].shape[1],
            factors=plan.arrays["codes"].shape[1],
            pool_size=plan.arrays["pools"].shape[1],
            batch_size=plan.batch_size,
            first_step=0,
            steps=0,
            **self._arrays,
        )

    def advance(self, steps: int) -> None:
        """Take the next steps of the plan, as far as it goes."""
        job, end = self._job, min(self._job.first_step + steps, len(self._arrays["schedule"]))
        work = 3 * job.sizes.members * self._layout.length * job.batch_size
        while job.first_step < end:
            job.steps = min(end - job.first_step, max(1, WORK_PER_CALL // work))
            call("train", job, work * job.steps)
            job.first_step += job.steps

    def averaged(self) -> Parameters[Floats]:
        """Return the running average of the weights."""
        return self._averaged

    def gradient(self) -> Parameters[Floats]:
        """Return the gradient of the last step."""
        return self._layout.views(self._state[:, _GRADIENT])
