"""Templates, methods and tables of functions in C++, as each compiler's counters tell of them."""

import shutil

import pytest

from lab import SPEED, QuickLab, git

FILES = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
project(engine CXX)
add_library(dots STATIC dots.cpp)
add_executable(engine engine.cpp)
target_link_libraries(engine dots)
""",
    "dots.cpp": """\
namespace dots {
int first(int n) { return n + 1; }
int second(int n) { return n + 2; }
int third(int n) { return n + 3; }
int fourth(int n) { return n + 4; }
}
""",
    "dots.h": "namespace dots { int first(int), second(int), third(int), fourth(int); }\n",
    "engine.cpp": """\
#include <cstdio>
#include "dots.h"
using namespace dots;

int (*table[])(int) = {
    first,
    second,
};

template <int N> struct Tile {
    __attribute__((noinline)) int sum(int n) {
        if (N == 2) { n += 20; }
        if (N == 3) { n += 30; }
        return n;
    }
};

int main(int count, char **) {
    int n = table[count - 1](count) + Tile<1>().sum(count) + Tile<2>().sum(count);
    std::printf("speed=100\\n");
    return n < 0;
}
""",
}
CHANGES = {
    "used row": ("    first,", "    third,"),
    "unused row": ("    second,", "    fourth,"),
    "one instance": ("n += 20", "n += 21"),
    "no instance": ("n += 30", "n += 31"),
}


@pytest.fixture(scope="module", params=["gcc", "clang"])
def rows(request, tmp_path_factory):
    if not shutil.which(request.param):
        pytest.skip(f"needs {request.param}")
    lab = QuickLab(tmp_path_factory.mktemp("reach") / "study")
    for name, text in FILES.items():
        clone = lab.write(f"clone/{name}", text).parent
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(clone, *words)
    builds = {"stock": {"compiler": request.param}}
    for name, (old, new) in CHANGES.items():
        (clone / "engine.cpp").write_text(FILES["engine.cpp"].replace(old, new))
        lab.write(f"{name}.patch", git(clone, "diff"))
        builds[name] = builds["stock"] | {"patches": [f"{name}.patch"]}
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED}
    experiment |= {"arms": {name: {"build": name} for name in builds}, "rounds": 1, "reach": True}
    source = {"git": str(clone), "commit": git(clone, "rev-parse", "HEAD").strip()}
    lab.study(sources={"e": source}, builds=builds, experiments={"e": experiment})
    lab.run(code=3)
    return {row["arm"]: row for row in lab.table("reach")}


@pytest.mark.parametrize(
    ("arm", "status"),
    [
        ("used row", "ran"),
        ("unused row", "never ran"),
        ("one instance", "ran"),
        ("no instance", "never ran"),
    ],
)
def test_each_hunk_has_its_status(rows, arm, status):
    assert rows[arm]["status"] == status


def test_a_method_has_one_name_for_all_instances(rows):
    assert rows["one instance"]["function"] == "Tile::sum"
