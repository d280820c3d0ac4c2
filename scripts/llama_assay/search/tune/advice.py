"""What a tuning found: its table, the lines to copy, and a study that checks the choice again."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from llama_assay.errors import PASSED, UNDETERMINED
from llama_assay.llamacpp import bench, building, spelling
from llama_assay.plan.context import PROGRAMS
from llama_assay.plan.metrics import DECODE, PEAK_MEMORY, PREFILL, THROUGHPUT
from llama_assay.report.charts import SERIES, Point, Scatter
from llama_assay.report.markup import Page, counted, interval, judged, number
from llama_assay.report.summary import conditions
from llama_assay.search.tune.request import PLAIN_BUILD, Content
from llama_assay.search.tune.run import (
    CONFIRMING,
    DEFAULTS,
    WEIGHING,
    Tuned,
    output_check,
    peak_memory,
)
from llama_assay.search.tune.space import Choice
from llama_assay.stages.speed import CellRow, ComparisonRow
from llama_assay.stages.tables import TuningRow
from llama_assay.system import environment, process
from llama_assay.system.process import Command
from llama_assay.system.progress import clock
from llama_assay.verdicts.interval import Estimate
from llama_assay.verdicts.outputs import DEFAULT_TOLERANCE
from llama_assay.verdicts.verdict import Verdict, verdict

_MARGIN, _MOST_NAMED = 0.02, 4
_CACHE_CELLS = 256
_TITLES = {"without": "without", "trade": "with"}


class Advice:
    def __init__(self, tuned: Tuned) -> None:
        self._tuned, self._goal, self._findings = tuned, tuned.trials.goal, tuned.findings
        winner, self._threads = tuned.winner, tuned.defaults.get("n_threads", "")
        self.gain = self._ratio(CONFIRMING, winner) if winner and winner != DEFAULTS else None
        self._verdict: Verdict = verdict(self.gain, _MARGIN, "higher")
        size, limit = peak_memory(DEFAULTS, tuned.findings), self._goal.max_mib
        self._defaults_fit = not (size and limit and size > limit)
        stands = self._verdict == "better" or not self._defaults_fit
        self.choice = winner and (winner if stands else DEFAULTS)
        """What to use: the winner only if fresh rounds have shown its gain."""
        self.rows = list(self._rows())

    @property
    def exit_code(self) -> int:
        return PASSED if self.choice else UNDETERMINED

    def _ratio(self, step: str, choice: Choice) -> Estimate | None:
        """Of the whole request's speed. Each end of its interval has both phases at that end."""
        weights, ratios = [], []
        against = DEFAULTS if step == CONFIRMING else self._tuned.winner or DEFAULTS
        for phase in self._goal.phases:
            rows = self._findings.tables.of(ComparisonRow, f"{step} {phase}")
            row = next((r for r in rows if (r.arm, r.metric) == (str(choice), THROUGHPUT)), None)
            if choice.for_phase(phase) == against.for_phase(phase):
                row = None
            if row and not (row.ratio and row.low and row.high):
                return None
            speed = row.baseline_value if row else self._winners_speed(phase)
            weights.append(self._goal.tokens(phase) / speed)
            ratios.append((row.ratio or 1, row.low or 1, row.high or 1) if row else (1, 1, 1))
        value, low, high = (
            sum(weights) / sum(weight / ratio for weight, ratio in zip(weights, end, strict=True))
            for end in zip(*ratios, strict=True)
        )
        return Estimate(0, value, low, high)

    def _winners_speed(self, phase: str) -> float:
        cells = self._findings.tables.of(CellRow, f"{CONFIRMING} {phase}")
        return [cell.median for cell in cells if cell.metric == THROUGHPUT][-1]

    def _rows(self) -> Iterator[TuningRow]:
        tuned = self._tuned
        if winner := tuned.winner:
            yield self._row("defaults", DEFAULTS)
        if winner and winner != DEFAULTS:
            role = "winner" if self.choice == winner else "not confirmed"
            yield self._row(role, winner, DEFAULTS, self.gain)
        for choice, variation in tuned.variations.items():
            yield self._row(variation.role, choice, winner, self._ratio(WEIGHING, choice))
        for choice, reason in tuned.ruled_out.items():
            yield self._row("ruled out", choice, reason=reason)

    def _row(
        self,
        role: str,
        choice: Choice,
        against: Choice | None = None,
        ratio: Estimate | None = None,
        reason: str = "",
    ) -> TuningRow:
        scores = self._tuned.scores
        score = scores.get(choice.arithmetic) or scores.get(choice.lossy)
        return TuningRow(
            role=role,
            model=choice.model or self._tuned.trials.materials.models[0],
            flags=" ".join(filter(None, (choice.build, *choice.tool_flags(self._threads)))),
            against=str(against or ""),
            ratio=ratio.value if ratio else None,
            low=ratio.low if ratio else None,
            high=ratio.high if ratio else None,
            kl_divergence=score.kl_divergence if score else None,
            top_token_agreement=score.top_token_agreement if score else None,
            peak_memory=peak_memory(choice, self._findings),
            reason=reason,
        )

    def study(self) -> Content:
        """Its gate fails when the choice has become slower than the defaults, or too lossy."""
        assert self.choice
        trials, limit = self._tuned.trials, self._goal.max_kl
        winner = self._tuned.winner or DEFAULTS
        experiments = {}
        for phase in self._goal.phases:
            rows = self._findings.tables.of(ComparisonRow, f"{CONFIRMING} {phase}")
            least = min([1, *(row.low or 1 for row in rows if row.metric == THROUGHPUT)])
            gate = [{"metric": THROUGHPUT, "min_ratio": round(least - 2 * _MARGIN, 2)}]
            sizes = (row.high for row in rows if row.metric == PEAK_MEMORY and row.high)
            gate += [{"metric": PEAK_MEMORY, "max_ratio": round(1.1 * size, 2)} for size in sizes]
            experiments[phase] = trials.experiment(
                phase,
                dict.fromkeys([DEFAULTS, winner]),
                output=output_check(winner, limit),
                **({"gate": gate} if self.choice != DEFAULTS else {}),
            )
        study = trials.study(experiments, [winner.lossy])
        for quality in study.get("quality", {}).values():
            quality["max_kl"] = limit
        used = {
            trials.materials.models[0],
            winner.model,
            *(q["models"][0] for q in study.get("quality", {}).values()),
        }
        study["models"] = {name: model for name, model in study["models"].items() if name in used}
        study["builds"] = {
            n: b for n, b in study["builds"].items() if n in (PLAIN_BUILD, winner.build)
        }
        return study

    def summary(self) -> Page:
        page, tuned, goal = Page(), self._tuned, self._goal
        page.line(self._answer(), *self._doubts())
        if self.choice:
            page.code("sh", "\n".join(self._lines(self.choice)))
        shown = [row for row in self.rows if row.role != "ruled out"]
        titles = ["the defaults"] if tuned.winner else []
        if tuned.winner and tuned.winner != DEFAULTS:
            titles.append(f"{shown[1].role}: {tuned.winner.in_words(self._threads)}")
        titles += [f"{_TITLES[each.role]} {each.setting}" for each in tuned.variations.values()]
        page.records(
            {
                "Choice": title,
                "Against": row.against
                and ("the defaults" if row.against == str(DEFAULTS) else "the winner"),
                "Speedup": number(row.ratio, ".3f"),
                "95% interval": interval(row.low, row.high, ".3f"),
                "Verdict": judged(_verdict_of(row)),
                "KL divergence": number(row.kl_divergence, ".3g"),
                "Same top token": number(row.top_token_agreement, ".1%"),
                "MiB": number(row.peak_memory, ",.0f"),
            }
            for title, row in zip(titles, shown, strict=True)
        )
        out = [f"Ruled out {choice}: {reason}." for choice, reason in tuned.ruled_out.items()]
        ending = "the best was known" if tuned.settled else "its share of the budget was spent"
        spent, preparing = clock(tuned.trials.spent), clock(tuned.trials.preparing)
        page.bullets(
            [
                self._on_quality(),
                *out[:_MOST_NAMED],
                *(
                    [f"{len(out) - _MOST_NAMED} more were ruled out."]
                    if len(out) > _MOST_NAMED
                    else []
                ),
                f"Method: among {counted(tuned.combinations, 'combination')}, the search timed "
                f"{counted(tuned.timed, 'choice')}, until {ending}. Every figure here was measured "
                "again after the search.",
                f"Time: {spent} of a budget of {clock(goal.seconds)}. Builds and models took "
                f"{preparing} more, now or earlier.",
                self._on_the_build(),
                *conditions(self._findings),
            ]
        )
        if self.choice and self.choice != DEFAULTS:
            page.line("To check this again after an upgrade, put the new commit into this file:")
            page.code("sh", shlex.join(["llama-assay", "run", str(tuned.trials.file)]))
        self._plot(page, shown)
        return page

    def _answer(self) -> str:
        goal, winner = self._goal, self._tuned.winner
        work = {
            PREFILL: f"reading {goal.prompt} tokens",
            DECODE: "decode",
        }.get(goal.purpose, f"a request that reads {goal.prompt} tokens and writes {goal.generate}")
        work += f" at a depth of {goal.depth}" if goal.depth else ""
        if not winner:
            return self._tuned.no_answer
        if winner == DEFAULTS:
            early = " before its time ran out" if not self._tuned.settled else ""
            return f"For {work}, the search found nothing faster than llama.cpp's defaults{early}."
        gain = self.gain
        speed = f"{gain.value:.2f} times ({interval(gain.low, gain.high, '.2f')})" if gain else "?"
        if self.choice == winner:
            forced = " The defaults take too much memory." if not self._defaults_fit else ""
            name = winner.in_words(self._threads)
            return f"For {work}, use {name}: it runs at {speed} the speed of the defaults.{forced}"
        found = "are as good" if self._verdict != "inconclusive" else "may be as good"
        return (
            f"For {work}, the defaults {found}. The best other choice ran at {speed} their speed."
        )

    def _doubts(self) -> Iterator[str]:
        for choice, variation in self._tuned.variations.items():
            ratio = self._ratio(WEIGHING, choice)
            if variation.role == "without" and verdict(ratio, _MARGIN, "higher") == "better":
                yield (
                    f"The winner is faster still without {variation.setting}, so the search has "
                    "missed the best: give a larger --budget."
                )

    def _on_quality(self) -> str:
        best, limit = self._tuned.trials.materials.models[0], self._goal.max_kl
        if limit:
            return f"Quality: the KL divergence from {best} may be at most {limit:g}."
        return (
            f"Quality: only {best} with the usual cache may win, and other settings may move "
            f"its logits by a KL divergence of {DEFAULT_TOLERANCE} at most. "
            "To trade quality for speed, give --max-kl."
        )

    def _on_the_build(self) -> str:
        sections = self._tuned.trials.materials.sections
        if folder := sections["builds"][PLAIN_BUILD].get("path"):
            return f"Build: the programs in {folder}."
        commit = sections["sources"]["llama"]["commit"][:9]
        return f"Build: llama.cpp {commit}, without a GPU or BLAS unless -D asked for one."

    def _lines(self, choice: Choice) -> Iterator[str]:
        materials, plan = self._tuned.trials.materials, self._findings.plan
        results = self._findings.stored.results
        launch = next(
            a.launch for planned in plan.timed for a in planned.arms if a.name == str(choice)
        )
        assert launch.build and launch.model
        if launch.build.local:
            folder = Path(launch.build.local[0].path).parent
        else:
            folder = results.artifact(plan.built[launch.build.identity]).absolute() / PROGRAMS
        stored = results.artifact(launch.model.artifact).absolute()
        model = launch.model.local[0].path if launch.model.local else min(stored.glob("*.gguf"))
        words = [
            *choice.tool_flags(self._threads),
            *bench.for_other_tools(materials.args),
        ]
        attention = spelling.attention(self._tuned.defaults.get("flash_attn", "auto"))
        if "-fa" not in words and attention is not None:
            # At some commits llama-bench's default is not the server's.
            words += ["-fa", "on" if attention else "off"]
        if self._goal.max_mib:
            words += ["-c", str(-(-self._goal.context // _CACHE_CELLS) * _CACHE_CELLS)]
        # The tools share their flags, and this one is built already.
        asking = Command((str(folder / building.PERPLEXITY), "--help"), environment.for_arm(folder))
        words = spelling.spelled(words, process.run(asking).output)
        if options := materials.sections["builds"][choice.build or PLAIN_BUILD].get("cmake"):
            yield shlex.join(["cmake", "-B", "build", *(f"-D{k}={v}" for k, v in options.items())])
        # The prompt cache may take gigabytes more. Commits that lack it ignore its variable.
        no_cache = ["LLAMA_ARG_CACHE_RAM=0"] if self._goal.max_mib else []
        for program in (building.SERVER, building.CLI):
            yield shlex.join([*no_cache, program, "-m", str(model), *words])

    def _plot(self, page: Page, rows: list[TuningRow]) -> None:
        """Against the defaults, for which a variation's ratio is multiplied by the winner's."""
        gain, rows = self.gain.value if self.gain else 1, [r for r in rows if r.role != "without"]
        rows = rows[: len(SERIES)]
        scales = [gain if row.role == "trade" else 1 for row in rows]

        def points(column: str) -> list[list[Point]]:
            return [
                [
                    Point(
                        getattr(row, column) or 0,
                        scale * (row.ratio or 1),
                        y_range=(scale * row.low, scale * row.high)
                        if row.low and row.high
                        else None,
                    )
                ]
                for row, scale in zip(rows, scales, strict=True)
            ]

        title = "speed, over that of the defaults"
        axes = {"kl_divergence": "KL divergence (lower is better)", "peak_memory": "peak MiB"}
        page.figure(
            (Scatter(title, label, points(column)) for column, label in axes.items() if rows[1:]),
            "Speed against quality, and against memory. A trade was timed against the winner, and "
            "its bar leaves out the winner's own interval.",
            (f"{row.model} {row.flags}" for row in rows),
        )


def _verdict_of(row: TuningRow) -> str:
    if row.ratio is None:
        return ""
    return verdict(Estimate(0, row.ratio, row.low, row.high), _MARGIN, "higher")
