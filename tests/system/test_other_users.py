"""What another user's or another tool's settings must not break."""

import os
from pathlib import Path

from lab import shell
from llama_assay.system import locks
from llama_assay.system.gcov import gcov_of


def test_a_new_lock_folder_is_open_to_all_whatever_the_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_ASSAY_LOCK_DIR", str(folder := tmp_path / "a" / "locks"))
    before = os.umask(0o077)
    try:
        with locks.hold_machine(print, alone=True):
            paths = (folder.parent, folder, folder / "llama-assay.lock")
            assert [path.stat().st_mode & 0o7777 for path in paths] == [0o755, 0o1777, 0o644]
    finally:
        os.umask(before)


def test_a_gcov_of_another_version_is_none(lab, monkeypatch):
    gcov = lab.write("bin/gcov", "")
    gcov.chmod(0o755)
    monkeypatch.setenv("PATH", str(gcov.parent))

    def found(version):
        said = {"-dumpversion": "12", "--version": f"gcov (Debian {version}-14) {version}"}
        return gcov_of(Path("/absent/g++"), lambda _, flag: said[flag])

    assert found("12.2.0") == ("gcov 12", [str(gcov)])
    assert found("11.3.0") == ("gcov 12", [])


def test_an_exported_profile_is_for_other_workflows(lab):
    lab.study(experiments={"e": shell("echo speed=1")})
    lab.env["SNAKEMAKE_PROFILE"] = "absent"
    assert "ties with" in lab.run_with_snakemake()
