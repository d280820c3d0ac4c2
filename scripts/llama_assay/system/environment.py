"""The environments that our children get."""

import contextlib
import getpass
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from llama_assay.system.native import os_side

# Or git would wait for ever on a host that has gone silent.
GIT_PATIENCE = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
# git sets these for its hooks, and they would count over the repository that we name.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE")

# Nothing here selects a kernel, a library or a thread count.
_FOR_ARMS = ("PATH", "TZ", "USER", "LOGNAME")
_FOR_BUILDS = ("PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME", "DEVELOPER_DIR", "SDKROOT")
# What a build that was asked to download needs in order to get out.
_FOR_DOWNLOADS = ("http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR")


# How environment modules, and their kin, tell where a compiler and its parts are.
_OF_TOOLCHAINS = re.compile(
    r"(LIBRARY_|C|C_INCLUDE_|CPLUS_INCLUDE_|COMPILER_|LD_RUN_|PKG_CONFIG_)PATH|GCC_EXEC_PREFIX"
    r"|CMAKE_(PREFIX|INCLUDE|LIBRARY)_PATH|CUDA(CXX|HOSTCXX|ARCHS|_HOME|_PATH|_ROOT|Toolkit_ROOT)"
    r"|VULKAN_SDK|HIPCXX|(HIP|ROCM)_PATH|MKLROOT|ONEAPI_ROOT|\w+_LICENSE_FILE"
    r"|(CRAY|PE_|NIX_(CC|BINTOOLS|CFLAGS|LDFLAGS))\w*"
)
# Without these a job could take a card that belongs to someone else.
_OF_DEVICES = re.compile(
    r"\w+_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK"
    r"|ONEAPI_DEVICE_SELECTOR|VK_(ICD_FILENAMES|(ADD_)?DRIVER_FILES)|MESA_VK_DEVICE_SELECT|DRI_PRIME"
)
# Without these a card may not work at all. They also change its speed.
_OF_DRIVERS = re.compile(r"HSA_OVERRIDE_GFX_VERSION\w*|AMD_VULKAN_ICD|CUDA_MPS_\w+")
_LLAMA_CPP_LIBRARY = re.compile("lib(ggml|llama|mtmd)")


def libraries() -> dict[str, str]:
    """The user's path of libraries, without the folders that could swap llama.cpp's own."""

    def is_of_others(folder: str) -> bool:
        names = [file.name for file in Path(folder).glob("lib*")] if folder[:1] == "/" else []
        return bool(names) and not any(map(_LLAMA_CPP_LIBRARY.match, names))

    folders = dict.fromkeys(os.environ.get(os_side.library_path, "").split(os.pathsep))
    path = os.pathsep.join(filter(is_of_others, folders))
    return {os_side.library_path: path} if path else {}


def toolchains() -> dict[str, str]:
    return {n: v for n, v in os.environ.items() if v and _OF_TOOLCHAINS.fullmatch(n)} | libraries()


def visible_devices() -> dict[str, str]:
    """An empty value counts: it hides every card."""
    return {n: v for n, v in os.environ.items() if _OF_DEVICES.fullmatch(n)} | of_drivers()


def of_drivers() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _OF_DRIVERS.fullmatch(name)}


def shader_caches(shared: Path) -> dict[str, str]:
    """A driver keeps what it has compiled in the home, and an arm's is always new."""
    (folder := shared / f"shaders-{os.getuid()}").mkdir(parents=True, exist_ok=True)
    names = ("MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH", "AMD_VK_PIPELINE_CACHE_PATH")
    return dict.fromkeys((*names, "CUDA_CACHE_PATH", "NEO_CACHE_DIR"), str(folder))


def _kept(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ} | {"LANG": "C.UTF-8"}


def for_arm(folder: Path) -> dict[str, str]:
    """Its home is its empty working folder, where no configuration file can be found."""
    own = {"HOME": str(folder), "TMPDIR": str(folder)}
    return _kept(_FOR_ARMS) | libraries() | visible_devices() | own


def for_build() -> dict[str, str]:
    cache = tuple(name for name in os.environ if name.startswith("CCACHE_"))
    proxies = tuple(name.upper() for name in _FOR_DOWNLOADS)
    kept = _kept(_FOR_BUILDS + _FOR_DOWNLOADS + proxies + cache)
    return os_side.build_variables() | kept | toolchains() | visible_devices()


def for_fetching() -> dict[str, str]:
    """All of the user's: proxies, certificates, credential helpers and package indexes."""
    return dict(os.environ)


@contextlib.contextmanager
def for_frida() -> Iterator[dict[str, str]]:
    """It leaves a helper of 10 MB in TMPDIR, with a socket whose path has to be short."""
    with tempfile.TemporaryDirectory() as folder:
        yield os.environ | {"TMPDIR": folder}


def for_git() -> dict[str, str]:
    """A question from git or ssh would wait for ever, since a job has no terminal."""
    unasked = {"GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "force", "LC_ALL": "C"}
    users = {name: value for name, value in for_fetching().items() if name not in _LOCATING}
    return {"SSH_ASKPASS": "false"} | users | unasked


def name_the_user() -> None:
    """Snakemake stops at a user who has no name, as under `docker run --user`."""
    try:
        getpass.getuser()
    except (KeyError, OSError):
        os.environ["USER"] = str(os.getuid())


def mirrors_only() -> bool:
    return os.environ.get("LLAMA_ASSAY_MIRRORS_ONLY", "") not in ("", "0")
