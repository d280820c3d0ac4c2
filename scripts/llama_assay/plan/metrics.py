"""The names under which a sample holds its values."""

from llama_assay.records import Record
from llama_assay.verdicts.verdict import Better

THROUGHPUT, PEAK_MEMORY = "throughput", "peak_memory"
PREFILL, DECODE = "prefill", "decode"
ERRORS, CUT_OFF = "errors", "cut_off"


def metric_value_name(number: int) -> str:
    return f"metric{number}"


def counter_value_name(number: int) -> str:
    return f"counter{number}"


class PlannedMetric(Record):
    """A workload's metric, and where the samples hold it. A counter is neither better nor worse."""

    workload: str
    name: str
    unit: str = ""
    run: int
    value_name: str
    better: Better | None = None
    phase: str | None = None
    primary: bool = False
    """Primary metrics decide when to stop, and lead the report."""
    family: str = ""
    """The workload that a matrix made this one from."""
    is_control: bool = False


def throughput(workload: str, run: int, value_name: str, phase: str | None = None) -> PlannedMetric:
    return PlannedMetric(
        workload=workload,
        name=THROUGHPUT,
        unit="tokens/s",
        run=run,
        value_name=value_name,
        better="higher",
        phase=phase,
        primary=True,
    )
