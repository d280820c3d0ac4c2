"""Whether each arm computes what its baseline does."""

import itertools
from dataclasses import replace

from llama_assay.analysis import rows
from llama_assay.analysis.stock import Stock
from llama_assay.measure.drivers.base import matches
from llama_assay.measure.probe import read_probe
from llama_assay.plan.views import ArmView, ProofView
from llama_assay.quality.output import OUTPUT, OutputCheck
from llama_assay.store.keys import Ref

SAME, WRONG, UNCHECKED, BASELINE = "same", "wrong", "unchecked", "baseline"


class Outputs:
    def __init__(self, view: ProofView, stock: Stock) -> None:
        self._view = view
        self._stock = stock
        self.rows: list[rows.Output] = []
        self.broken: set[int] = set()
        """Arms whose check was due and gave no answer."""
        self.illegal: set[int] = set()
        self._found = [self._check(n, arm) for n, arm in enumerate(view.arms)]

    def of_arm(self, arm: int) -> str:
        is_baseline = any(other.output_baseline == arm for other in self._view.arms)
        return BASELINE if is_baseline else self._found[arm]

    def of_pair(self, arm: int, baseline: int) -> str:
        found = {self.of_arm(arm), self.of_arm(baseline)}
        if WRONG in found:
            return WRONG
        models = {self._view.arms[n].launch.model for n in (arm, baseline)}
        one_model = len({model and model.artifact for model in models}) == 1
        return SAME if UNCHECKED not in found and one_model else UNCHECKED

    def _check(self, number: int, arm: ArmView) -> str:
        if arm.output_baseline is None and arm.output is None:
            return UNCHECKED
        view, baseline = self._view, self._view.arms[arm.output_baseline or 0]
        name = "plain kernels" if arm.output_baseline is None else baseline.name
        blank = rows.Output(
            experiment=view.name, arm=arm.name, baseline=name, output=UNCHECKED, cpu=view.cpu
        )
        refs = [arm.output] if arm.output else [ref for ref in (baseline.probe, arm.probe) if ref]
        if missing := [self._stock[ref] for ref in refs if not self._stock[ref].ok]:
            made = [replace(blank, reason=missing[0].reason)]
        elif arm.output:
            check = OutputCheck.read(self._stock.file(arm.output, OUTPUT))
            self.illegal |= {number} if check.illegal else set()
            made = self._by_logits(check, blank)
        else:
            made = [self._by_pattern(refs, blank)]
        if made[0].output == UNCHECKED:
            self.broken.add(number)
        self.rows += made
        return WRONG if any(row.output == WRONG for row in made) else made[0].output

    def _by_logits(self, check: OutputCheck, blank: rows.Output) -> list[rows.Output]:
        if check.unchecked:
            return [replace(blank, reason=check.unchecked)]
        made, tolerance = [], self._view.tolerance
        for each in check.passes:
            divergence = each.score.kl_divergence
            # Written so that NaN is wrong.
            within = divergence is not None and divergence <= tolerance
            made.append(
                replace(
                    blank,
                    phase=each.phase,
                    tokens=each.tokens,
                    output=SAME if within else WRONG,
                    kl_divergence=divergence,
                    tolerance=tolerance,
                    top_token_agreement=each.score.top_token_agreement,
                    reason=""
                    if within
                    else f"KL divergence {divergence} in {each.phase}, over {tolerance:g}",
                )
            )
        return made

    def _by_pattern(self, probes: list[Ref], blank: rows.Output) -> rows.Output:
        pattern = str(self._view.output_pattern)
        theirs, ours = (
            [matches(pattern, run.output) for run in read_probe(ref, self._stock.results).runs]
            for ref in probes
        )
        if not all(theirs):
            return replace(blank, reason=f"the baseline prints nothing that matches {pattern}")
        for run in zip(theirs, ours, strict=True):
            for expected, found in itertools.zip_longest(*run):
                if found != expected:
                    reason = f"printed {found or 'nothing'}, not {expected or 'nothing'}"
                    return replace(blank, output=WRONG, reason=reason[:400])
        return replace(blank, output=SAME)
