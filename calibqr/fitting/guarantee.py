"""Whether the coverage of an interval is proven, and if not, why not.

The proof is that of split conformal prediction.

1. The member that predicts, and its family of nested intervals, are fixed without the holdout rows.
   Together they give every row an interval that grows with a threshold.
2. A row's score is the least threshold at which its interval holds its response, or a larger
   number. That same member gives the scores of the n holdout rows.
3. If a new row and those rows are exchangeable, its score is equally likely to take any rank among
   the n + 1. So it is at most the k-th smallest of the n with chance at least k / (n + 1).
4. `conformal/intervals.py` takes k = ⌈(n + 1)·level⌉, which needs k ≤ n. `Predictor.interval` reads
   the family at that threshold, and only widens the result. The open end of a one-sided bound
   moves in to the model's floor or cap only if no holdout response lay beyond it. A new response
   there has an infinite score, so step 3 has already counted it as a miss.

After `conformalize(by=)`, `conformal/quantiles.py` takes these steps within each stratum, if all
have rows enough, and over all the rows if none has. Each reason below names a step that fails.
Everything that the package calls proven asks this module.
"""

from dataclasses import dataclass

from calibqr.conformal.intervals import Request, proven_side
from calibqr.conformal.predictor import CHOSE, IN_EFFECTS, TRAINED, scoring_member
from calibqr.conformal.quantiles import pools
from calibqr.errors import counted
from calibqr.fitting.state import FitState
from calibqr.fitting.trained import Trained
from calibqr.phrases import effective, nominal

OFFSET_ASSUMPTION = "If the offset is a prediction, its model must not have seen these rows."
_UNLIKE_NEW_ROWS = {
    "weights": "the rows have weights",
    "groups": "rows of a group are not independent",
    "time": "later rows may differ from earlier ones",
}


@dataclass(frozen=True, repr=False)
class Guarantee:
    """What `Fit.guarantee` returns. It prints as a sentence.

    Attributes
    ----------
    proven : bool
        Whether the interval covers at least its level, on average over rows like those held out.
    reasons : tuple of str
        Why it is not proven. Its coverage is then approximate.
    """

    reasons: tuple[str, ...]
    _sentence: str

    @property
    def proven(self) -> bool:
        """Whether there is no reason against the proof."""
        return not self.reasons

    def __bool__(self) -> bool:
        return self.proven

    def __repr__(self) -> str:
        return self._sentence


def reasons_against(fit: Trained, part: str | None, may_choose: bool = False) -> list[str]:
    """Say why a part's rows are not an independent sample of how the fit does on new rows.

    With `may_choose` they may have chosen the model, as in a bound that counts every candidate.
    """
    if part is None:
        return ["no rows were held out"]
    setup, serving, reasons = fit.setup, fit.members[-1], []
    rows, use = f"the {setup.label(part)} rows", serving.saw.get(part)
    # Steps 1 and 2: the scores are those of the member that predicts, and it never saw their rows.
    if part == "validation" and setup.is_cross_fitted:
        reasons.append("the rows are cross-fitted, so the model that predicts has seen them all")
    elif use == TRAINED or scoring_member(fit.members, part) is not serving:
        reasons.append(f"the model was refitted on {rows} too")
    elif use == IN_EFFECTS:
        reasons.append(f"{rows} are in the effects of the groups")
    elif use == CHOSE and not may_choose:
        reasons.append(f"{rows} also chose the model")
    if reused := setup.reused.get(part):
        reasons.append(f"{reused:,} of {rows} were used in fitting")
    # Step 3: the rows are exchangeable with a new one.
    reasons += [_UNLIKE_NEW_ROWS[role] for role in setup.roles]
    return reasons + ["some rows are copies of others"] * setup.has_copies(part)


def guarantee(state: FitState, request: Request) -> Guarantee:
    """Say whether an interval's coverage is proven."""
    part, scores, maps = state.audit.source, state.final.scores, state.conformalization
    reasons = reasons_against(state, part)
    rows = counted(len(scores), f"{scores.label} row")
    # Step 2: a censored row has a score that is surely large enough for only one of the two ends.
    if scores.is_censored.any() and request.side != (side := proven_side(scores, request)):
        only = f'only side="{side}" can be scored' if side else "its scores are estimated"
        reasons.append(f"the response is censored, so {only}")
    # Step 4: there is a k-th smallest score, in every stratum.
    if part is not None and not request.is_met_by(scores):
        size = effective(len(scores), request.size(scores))
        reasons.append(f"it needs {request.rows_needed:,} held-out rows, and has {rows}{size}")
    elif maps is not None:
        *own, _pool = pools(scores, len(maps.levels), request)[1]
        if 0 < sum(map(len, own)) < len(scores):
            reasons.append(f"some levels of {maps.by} have too few held-out rows, and share a pool")
    if reasons:
        sentence = f"The coverage of the {request.name} is approximate: {'; '.join(reasons)}."
        return Guarantee(tuple(reasons), sentence)
    average = "on average" if request.confidence is None else "with that confidence"
    sentence = (
        f"The {request.name} is proven to cover at least {nominal(request.coverage)} of new rows "
        f"like the {rows}, {average}."
    )
    if state.design.offset_terms and state.design.exposure is None:
        sentence += f" {OFFSET_ASSUMPTION}"
    if state.setup.leakage_notes.get(part or ""):
        sentence += " That assumes that those rows were not used in fitting."
    return Guarantee((), sentence)
