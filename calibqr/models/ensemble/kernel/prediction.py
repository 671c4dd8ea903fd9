"""The forward pass on the CPU, in float32."""

import numpy as np

from calibqr.models.ensemble.kernel.layout import Layout, padded
from calibqr.models.ensemble.layers import Layers, stairs
from calibqr.models.ensemble.parameters import Parameters
from calibqr.models.kernel.library import WORK_PER_CALL, call
from calibqr.models.kernel.structs import Prediction
from calibqr.plain import Floats


class KernelNetwork:
    """Weights in the kernel's layout. Their shapes must agree, as `Ensemble` checks."""

    def __init__(self, layers: Layers[Floats]) -> None:
        # The gates are multiplied in already, so the kernel does not read these.
        values = Parameters(gate=layers.first[:, :1], **layers._asdict())
        self._layout = layout = Layout(values)
        vectors = layout.zeros(1)[:, 0]
        layout.fill(vectors, values)
        self._arrays = {"parameters": vectors, "stairs": padded(stairs(layout.sizes.knots).T)}

    def moments(self, x: Floats) -> tuple[Floats, Floats]:
        """Map (inputs, rows) to the members' mean quantiles, and to each member's median."""
        sizes, rows = self._layout.sizes, x.shape[1]
        if len(x) != sizes.plain:
            raise ValueError(f"the network has {sizes.plain} inputs, and was given {len(x)}")
        work = sizes.members * self._layout.length
        if rows > (most := max(1024, WORK_PER_CALL // work)):
            parts = [self.moments(x[:, start : start + most]) for start in range(0, rows, most)]
            mean, medians = map(np.hstack, zip(*parts, strict=True))
            return mean, medians
        mean, medians = np.empty((sizes.knots, rows)), np.empty((sizes.members, rows))
        arrays = {"x": np.require(x, float, ["C", "ALIGNED"]), "mean": mean, "medians": medians}
        job = Prediction(sizes=sizes, rows=rows, **self._arrays, **arrays)
        call("predict", job, work * rows)
        return mean, medians
