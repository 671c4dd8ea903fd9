"""The part of `Fit` that only CLEAR has."""

from calibqr.results.base import HoldsState, OtherMethodError


class ClearResults(HoldsState):
    """The weights of the two parts of the uncertainty."""

    def _parameter(self, name: str) -> float:
        if name not in (parameters := self._state.model.parameters()):
            raise OtherMethodError.of(name, "clear")
        return parameters[name]

    @property
    def lambda_(self) -> float:
        """CLEAR only: the weight of the epistemic part against the aleatoric."""
        return self._parameter("lambda")

    @property
    def gamma1(self) -> float:
        """CLEAR only: the factor on the aleatoric part, from the validation rows."""
        return self._parameter("gamma1")

    @property
    def gamma2(self) -> float:
        """CLEAR only: the factor on the epistemic part, `lambda_ * gamma1`."""
        return self._parameter("gamma2")
