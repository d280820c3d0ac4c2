"""The job that publishes the tables: `python -m llama_assay.workflow.tables`."""

import sys

from llama_assay.plan.planned import Plan
from llama_assay.report import history
from llama_assay.report.publish import publish
from llama_assay.store.results import Results
from llama_assay.system import locks
from llama_assay.system.log import JobLog
from llama_assay.workflow.analysis import analyse


def main() -> None:
    results = Results()
    try:
        log = JobLog(results.tables_log, "tables")
        with locks.hold_machine(log.say, alone=False):
            log.write((summary := publish(analyse(Plan.read(results.plan), results))).text)
            history.remember(summary.for_scripts, results)
    except OSError as error:
        sys.exit(f"[tables] failed: {error}")


if __name__ == "__main__":
    main()
