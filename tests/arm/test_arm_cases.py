"""Cases for code that this CPU does not compile."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.arm


def test_a_change_to_arms_files_alone_is_checked_there_unasked(away):
    away.assay("ops", Path(__file__).with_name("one-block-less.patch"), code=1)
    failed = away.table("cases", finding="wrong", type="q4_0")
    assert {row["isa"] for row in failed} == {"neon", "i8mm", "sve128", "sve256"}
    assert "values are off" in away.shell(failed[0]["command"], code=1)
