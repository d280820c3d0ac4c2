import json
from pathlib import Path

import pytest
import typer
from scan_files import SMALL_BYTES
from typer.testing import CliRunner

from llama_assay.commands.scan import audit, scan
from llama_assay.errors import InputError
from llama_assay.llamacpp.scan.references import HubPath, parse_reference, read_model_list


def run(*arguments):
    app = typer.Typer()
    app.command()(scan)
    app.command()(audit)
    return CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)


def test_json_has_an_entry_for_each_model_even_a_bad_one(small):
    result = run("scan", "--json", small, "gone.gguf")
    good, bad = json.loads(result.stdout)
    assert result.exit_code == 2
    assert good.keys() == bad.keys()
    assert (good["model"], good["tensors"], good["error"]) == (str(small), 4, None)
    assert good["bytes_by_type"] == SMALL_BYTES
    assert (bad["bytes_by_type"], bad["error"]) == ({}, "no such file")


def test_kleidiai_is_assumed_on_arm_and_said(small):
    assumed = run("scan", "--cpu", "neoverse-n2", small)
    assert assumed.exit_code == 0
    assert "built with GGML_CPU_KLEIDIAI=ON" in assumed.stdout
    assert "kleidiai 42.4%, repack 57.6%, neither 0.0%" in assumed.stdout
    without = run("scan", "--cpu", "neoverse-n2", "-DGGML_CPU_KLEIDIAI=OFF", small)
    assert "kleidiai 0.0%, repack 100.0%" in without.stdout


@pytest.mark.parametrize("command", ["scan", "audit"])
def test_a_name_stays_text(small, command):
    result = run(command, small.rename(small.with_name("[bold]\x1b]0;x\n.gguf")))
    assert "[bold]\\x1b]0;x\\n.gguf" in result.stdout


def test_audit_of_a_list(small, tmp_path):
    (tmp_path / "models.txt").write_text("small.gguf\ngone.gguf\n")
    result = run("audit", "--cpu", "avx2", tmp_path / "models.txt")
    good, bad = (line.split() for line in result.stdout.splitlines()[3:5])
    assert result.exit_code == 2
    assert good[1:7] == ["Q4_K", "126.0", "KiB", "0.0%", "86.4%", "13.6%"]
    assert bad[-4:] == ["error:", "no", "such", "file"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["scan", "--cpu", "m9", "x"], "unknown CPU"),
        (["scan", "-D", "GGML_NATIVE", "x"], "NAME=VALUE"),
        (["audit"], "name a model"),
        (["audit", "--list", "gone"], "cannot read the model list"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(InputError, match=cause):
        run(*arguments)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_people_write_it(tmp_path, encoding):
    path = tmp_path / "list"
    lines = '# mine\r\n\r\n  hf:o/r  # all\r\n"a #1.gguf"\r\nb#2.gguf\t\r\n/c.gguf'
    path.write_bytes(lines.encode(encoding))
    expected = ("hf:o/r", str(tmp_path / "a #1.gguf"), str(tmp_path / "b#2.gguf"), "/c.gguf")
    assert read_model_list(path) == expected
    path.write_text("# nothing\n")
    with pytest.raises(InputError, match="names no model"):
        read_model_list(path)


def test_the_example_list_is_well_formed():
    references = read_model_list(Path(__file__).parents[3] / "config" / "popular-ggufs.txt")
    assert {type(parse_reference(reference)) for reference in references} == {HubPath}
