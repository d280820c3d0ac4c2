import hashlib
import io
import shutil
import tarfile

import pytest

from lab import git
from llama_assay.errors import InputError

BACKEND = """
import pathlib
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    (info := pathlib.Path(folder, "carrier-1.0.dist-info")).mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\\nName: carrier\\nVersion: 1.0\\n")
    return info.name
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def sdist(lab, engine):
    """A source distribution that holds the engine's git objects, where pip will find it."""
    path = lab.write("index/carrier-1.0.tar.gz", b"")
    files = {"backend.py": BACKEND, "pyproject.toml": PROJECT}
    with tarfile.open(path, "w:gz") as archive:
        archive.add(f"{engine['git']}/.git", "carrier-1.0/.git/modules/vendor/engine")
        for name, text in files.items():
            member = tarfile.TarInfo(f"carrier-1.0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    lab.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": path.parent.as_uri()}
    return {"sdist": "carrier==1.0", "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def attempts(lab):
    log = next(lab.results.glob("logs/source/*.log")).read_text()
    return [
        line.split(" from ")[1].rpartition("/")[2]
        for line in log.splitlines()
        if "# fetching" in line
    ]


def test_mirrors_are_tried_in_order_after_git(lab, engine):
    lab.env["LLAMA_ASSAY_MIRRORS_ONLY"] = "0"
    mirrors = [{"git": "also-gone"}, {"git": engine["git"]}, {"git": "never-asked"}]
    lab.study(sources={"e": engine | {"git": "gone", "mirrors": mirrors}})
    lab.run()
    assert attempts(lab) == ["gone", "also-gone", "repository"]


def test_a_source_distribution_is_a_mirror_and_mirrors_only_skips_git(lab, engine):
    lab.study(sources={"e": engine | {"mirrors": [sdist(lab, engine)]}})
    lab.run()
    assert attempts(lab) == ["carrier==1.0"]
    assert (
        git(lab.artifact("source", "e") / "repository.git", "rev-parse", "HEAD").strip()
        == engine["commit"]
    )


def test_a_wrong_archive_hash_or_commit_fetches_nothing(lab, engine):
    tag = git(engine["git"], "rev-parse", "v1").strip()
    lab.study(
        sources={
            "archive": engine | {"mirrors": [sdist(lab, engine) | {"sha256": "0" * 64}]},
            "absent": engine | {"commit": "1" * 40},
            "tag": engine | {"commit": tag},
        }
    )
    lab.run(code=4)
    reasons = {row["name"]: row["reason"] for row in lab.table("failures")}
    assert "DO NOT MATCH THE HASHES" in reasons["archive"]
    assert "no such commit" in reasons["absent"]
    assert f"pin commit: {engine['commit']}" in reasons["tag"]
    assert not list(lab.results.glob("store/source/*"))


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize("name", ["main", "v1", "HEAD"])
def test_a_branch_or_tag_is_refused_with_the_hash_to_pin(lab, engine, scheme, name):
    lab.study(sources={"e": {"git": scheme + engine["git"], "commit": name}})
    with pytest.raises(InputError, match=f"sources.e.commit: .* pin commit: {engine['commit']}$"):
        lab.plan()


def test_a_partial_clone_is_a_source_and_stays_as_it_is(lab, engine):
    git(lab.folder, "clone", engine["git"], "server")
    git(lab.folder / "server", "config", "uploadpack.allowFilter", "true")
    url = (lab.folder / "server").as_uri()
    for kind in ("blob:none", "tree:0"):
        git(lab.folder, "clone", "--no-checkout", f"--filter={kind}", url, kind[:4])
        before = set((lab.folder / kind[:4]).rglob("*"))
        lab.study(sources={"e": engine | {"git": kind[:4]}})
        assert "it is a partial clone" in lab.run()
        assert set((lab.folder / kind[:4]).rglob("*")) == before
        assert "int base" in git(lab.artifact("source", "e") / "repository.git", "show", "HEAD")
        shutil.rmtree(lab.results)


def test_a_mistyped_hash_fetches_no_history(lab, engine):
    lab.study(sources={"e": {"git": f"file://{engine['git']}", "commit": "1" * 40}})
    assert "it has no such commit" in lab.run(code=4)
    assert "refs/heads" not in next(lab.results.glob("logs/source/*.log")).read_text()


def test_a_host_that_does_not_answer_is_no_wrong_name(lab):
    said = lab.assay("compare", "main", "mine", "--repo", f"file://{lab.folder}/gone", code=2)
    assert "cannot reach" in said
