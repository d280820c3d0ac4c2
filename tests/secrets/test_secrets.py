"""No token is in any file that we write or any text that we print, packed or not."""

import base64
import contextlib
import os
import re
import zlib

import pytest

from checkouts import QUICK, commit
from lab import ASSAY, QuickLab, git, shell, speed_patch
from landscape import COMMON, install
from llama_assay.study.drafts.saving import command_for_others
from llama_assay.text import redact
from plain_server import serving

# Each has this in it, which is what the tests search for.
PLANTED = "s3cr3t"
HUB = f"hf_{PLANTED}{'a1' * 14}"


@pytest.fixture(autouse=True)
def with_the_page(monkeypatch):
    monkeypatch.setattr(QuickLab, "draws_the_page", True)


def unpacked(data):
    """The data, and all that base64, gzip or git has packed into it."""
    yield data
    for text in re.findall(rb"[A-Za-z0-9+/]{24,}={0,2}", data):
        with contextlib.suppress(ValueError):
            yield from unpacked(base64.b64decode(text))
    for start in re.finditer(rb"\x1f\x8b\x08|\x78[\x01\x5e\x9c\xda]", data):
        with contextlib.suppress(zlib.error):
            yield zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(data[start.start() :])


def leaks(lab, said, *users_own):
    files = (path for path in lab.folder.rglob("*") if path.is_file())
    texts = {str(path.relative_to(lab.folder)): path.read_bytes() for path in files}
    texts["what was printed"] = said.encode()
    return [
        name
        for name, data in texts.items()
        if not name.startswith(users_own)
        and any(PLANTED.encode() in each for each in (name.encode(), *unpacked(data)))
    ]


def test_the_search_finds_a_packed_token(lab):
    lab.write("object", b"PACK" + zlib.compress(HUB.encode()))
    assert leaks(lab, base64.b64encode(zlib.compress(HUB.encode())).decode()) == [
        "object",
        "what was printed",
    ]


def test_a_studys_tokens_reach_its_jobs_under_snakemake_and_nothing_else(lab):
    env = {
        "MY": HUB,
        "HF_TOKEN": f"it's-{PLANTED}-1",
        "URL": f"https://me:{PLANTED}-2@example.invalid/?access_token={PLANTED}-3",
        "NAMED": "{secret:ANY_NAME}",
        "db_password": f"{PLANTED}4",
    }
    lab.env |= {"ANY_NAME": f"{PLANTED} 5", "GITHUB_TOKEN": f"{PLANTED}-66", "LC_ALL": "C.UTF-8"}
    everything = "$MY $HF_TOKEN $URL $NAMED $db_password $1 $API_KEY"
    script = f'echo "{everything}" >&2; echo speed=$(echo "{everything}" | grep -o s3.r3t | wc -l)'
    experiment = shell(
        script,
        {"a": {}},
        env=env | {"MAX_TOKENS": 123456789},
        args=["--api-key", f"{PLANTED}-77"],
        sweep={"env": {"API_KEY": [f"{PLANTED}-88", f"{PLANTED}-99"]}},
        expect={"log": HUB},
    )
    fails = shell(
        f"{script}; exit 1", env=env, prefix=["env", f"AWS_SECRET_ACCESS_KEY={PLANTED}-0"]
    )
    with serving(lab.write("host/m.gguf", "").parent) as server:
        model = {"url": f"{server.url}/m.gguf?X-Amz-Signature={PLANTED}-a", "sha256": "0" * 64}
        lab.study(models={"m": model}, experiments={"e": experiment, "fails": fails})
        said = lab.snakemake(code=1)
    assert server.requests == [f"/m.gguf?X-Amz-Signature={PLANTED}-a"]
    assert [row["median"] for row in lab.table("cells", metric="speed")] == ["8", "8"]
    assert {row["outcome"] for row in lab.table("expectations")} == {"pass"}
    said += lab.call(*ASSAY, "explain", "e", "a API_KEY=#1", "speed")
    said += lab.call(*ASSAY, "explain", "--rerun") + lab.call(*ASSAY, "gc")
    assert "MAX_TOKENS=123456789" in said
    lab.study(experiments={"e": experiment})
    said += lab.snakemake() + lab.snakemake("--report", "bundle.html")
    assert leaks(lab, said, "study.yaml") == []


def test_compare_builds_with_the_tokens_of_edits_and_flags_and_keeps_none(clone):
    header = clone.write("mine.h", f'#define KEY "{HUB}"\nchar *api_key = "{PLANTED}-1";\n')
    cmake = (clone.folder / "CMakeLists.txt").read_text()
    cmake += 'file(READ mine.h mine)\nadd_compile_definitions(T="${MY_TOKEN}")\n'
    cmake += 'if(NOT "${mine}${MY_TOKEN}" MATCHES "s3.r3t.*s3.r3t.*s3.r3t")\n'
    cmake += '  message(FATAL_ERROR "no token")\nendif()\n'
    clone.write("CMakeLists.txt", cmake)
    flags = (*QUICK, f"-DMY_TOKEN={PLANTED}-2", f"--args=--hf-token {PLANTED}-3")
    said = clone.call(*ASSAY, "compare", *flags, "--verbose", "--append-summary", "page.md")
    assert leaks(clone, said, header.name) == []

    variables = [f"LLAMA_ASSAY_SECRET_{number}" for number in (1, 2, 3, 4)]
    assert f"{variables[2]}, which is not set" in clone.call(*ASSAY, "run", "compare.yaml", code=2)
    assert sorted(set(re.findall(r"LLAMA_ASSAY_SECRET_\d", said))) == variables
    clone.env |= dict(zip(variables, (HUB, *(f"{PLANTED}-{n}" for n in (1, 2, 3))), strict=True))
    assert clone.jobs_during(lambda: clone.call(*ASSAY, "run", "compare.yaml")) == []


def test_the_token_of_a_repository_is_used_and_not_kept(clone, engine):
    host = clone.folder.parent / "host"
    git(host.parent, "clone", engine["git"], "host")
    commit(host, "later")
    git(host, "repack", "-ad")
    git(host, "update-server-info")
    clone.env["MY_PASSWORD"] = f"{PLANTED}-1"
    said = ""
    for words in (("compare", "v1", "main"), ("bisect", "v1", "main")):
        with serving(host, f"me:{PLANTED}-1") as server:
            said += clone.assay(*words, *QUICK, "--repo", f"{server.url}/.git")
    assert "me:{secret:MY_PASSWORD}@" in (clone.folder / "compare.yaml").read_text()
    assert re.search(r"--repo http://127.0.0.1:\d+/.git", said)
    said += clone.assay("compare", "v1", "main", "--repo", f"{server.url}/.git", code=2)
    assert leaks(clone, said) == []


def test_tune_keeps_no_token(lab):
    install(lab)
    words = ("best.gguf", *COMMON, "--for", "decode", "--budget", "20s", "-fa", "on")
    said = lab.assay("tune", *words, f"--args=-ot {HUB}=CPU")
    assert "{secret:LLAMA_ASSAY_SECRET_1}" in (lab.folder / "tune.yaml").read_text()
    assert leaks(lab, said) == []


@pytest.mark.parametrize(
    "words",
    [
        ("compare", HUB),
        ("compare", "--rounds", HUB),
        ("compare", "HEAD", "HEAD", *QUICK, "--label", HUB),
        ("compare", "-m", f"https://example.invalid/m.gguf?token={PLANTED}-1", "HEAD", "HEAD"),
        ("run", "--", "--api-key", f"{PLANTED}-2"),
    ],
)
def test_an_error_does_not_quote_a_token(clone, words):
    assert leaks(clone, clone.call(*ASSAY, *words, code=2)) == []


def test_a_patch_with_a_token_is_not_packed_in_any_encoding(clone):
    patch = speed_patch(f"1 /* {HUB} */")
    for encoding in ("utf-8", "utf-16"):
        clone.write("a.patch", patch.encode(encoding))
        clone.assay("compare", "a.patch", "--dry-run")
        needs, command = command_for_others((clone.folder / "compare.yaml").read_text())
        assert "with a.patch in the current folder" in needs
        assert "base64" not in command


def test_someone_elses_patch_cannot_read_the_users_variables(lab, engine, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", HUB)
    lab.write("a.patch", speed_patch("{secret:MY_TOKEN}"))
    lab.study(sources={"e": engine}, builds={"b": {"patches": "a.patch"}})
    assert HUB not in lab.plan().model_dump_json()


def test_the_command_for_others_has_variables_for_private_paths_and_tokens(clone):
    options = {
        "CMAKE_PREFIX_PATH": "/home/ann/my work;~/more",
        "CMAKE_C_FLAGS": "-I/srv/ann/include -O2",
        "CUDAToolkit_ROOT": "/usr/local/cuda",
        "MY_TOKEN": f"{PLANTED}-1",
    }
    flags = [f"-D{name}={value}" for name, value in options.items()]
    clone.assay("compare", "HEAD", "HEAD", *flags, "--args=-ts 1/2 -x /home/ann/x", "--dry-run")
    needs, command = command_for_others(redact((clone.folder / "compare.yaml").read_text()))
    assert needs.endswith("PATH_1, PATH_2, PATH_3, TOKEN_1, PATH_4")
    theirs = {f"PATH_{n}": f"/{n} {n}" for n in (1, 2, 3, 4)} | {"TOKEN_1": "theirs"}
    clone.env |= theirs
    words = clone.shell(command.replace("llama-assay", "printf '%s\\n'")).splitlines()
    assert words[3:] == [
        *("-D", "CMAKE_PREFIX_PATH=/1 1;/2 2", "-D", "CMAKE_C_FLAGS=-I/3 3 -O2"),
        *("-D", "CUDAToolkit_ROOT=/usr/local/cuda", "-D", "MY_TOKEN=theirs"),
        "--args=-ts 1/2 -x /4 4",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@example.invalid/llama.cpp",
        "--override-kv tokenizer.ggml.add_bos_token=bool:false",
        "hf_cache_get_cached_files(repo)",
        "TOKEN_US=123456789 US_PER_TOKEN=100000",
        "HF_TOKEN=$FROM_THE_SHELL",
        "print_info: EOS token = 2 '<|im_end|>'",
        "--api-key KEY   API key to use",
    ],
)
def test_what_only_resembles_a_secret_stays(text):
    assert redact(text) == text


def test_a_job_without_the_secrets_does_not_run_with_their_marks(lab):
    lab.study(experiments={"e": shell("echo speed=1", env={"MY": HUB})})
    lab.run()
    key = lab.row("experiments")["set"]
    lab.env = {name: value for name, value in os.environ.items() if "SECRET" not in name}
    job = (ASSAY[0], "-m", "llama_assay.workflow.job", f"{key}/manifest.json", "1")
    assert "needs the study's secrets" in lab.call(*job, code=1)


def test_a_plan_from_a_clusters_node_is_written_without_tokens(lab, engine):
    lab.write("bin/srun", '#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done\nexec "$@"\n')
    lab.write("bin/scontrol", "#!/bin/sh\necho 'CPUTot=2 RealMemory=1000 '\n")
    for program in lab.folder.glob("bin/*"):
        program.chmod(0o755)
    lab.env |= {"PATH": f"{lab.folder}/bin:{lab.env['PATH']}", "SLURMD_NODENAME": "node"}
    lab.env["ANY_NAME"] = f"{PLANTED} 1"
    lab.write("a.patch", speed_patch(f'1; char *password = "{PLANTED}-2"'))
    experiment = shell("echo speed=1", env={"A": "{secret:ANY_NAME}", "API_KEY": f"{PLANTED}-3"})
    builds = {"b": {"patches": "a.patch"}}
    lab.study(sources={"e": engine}, builds=builds, experiments={"e": experiment})
    script = (
        "from pathlib import Path; from llama_assay.workflow.invocation import Invocation, Site;"
        "Invocation(Path('study.yaml'), Site(slurm=True), running=True)"
    )
    said = lab.call(ASSAY[0], "-c", script)
    assert "{secret#" in (lab.results / "work" / "plan.json").read_text()
    assert leaks(lab, said, "study.yaml", "a.patch") == []
