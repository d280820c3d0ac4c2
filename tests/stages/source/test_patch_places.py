"""A patch lands in the file and the function that it was made for, or says why it cannot."""

import pytest

from lab import QuickLab, git

BODY = "(void) {\n" + "".join(f"    {name}();\n" for name in (*"abcd", "old", *"efg")) + "}\n"
FILES = {
    "src/cpu/twins.c": f"void first{BODY}void second{BODY}",
    "src/cpu/moved.c": f"void third{BODY}".replace("old", "other"),
    "src/x86/quants.c": "one\n",
    "src/arm/quants.c": "one\n",
    "src/arm/CMakeLists.txt": "arm\n",
    "CMakeLists.txt": "top\n",
}
HUNK = (
    "     b();\n     c();\n     d();\n-    old();\n+    new();\n     e();\n     f();\n     g();\n"
)


def twins(line, heading="", name="src/cpu/twins.c"):
    return f"--- a/{name}\n+++ b/{name}\n@@ -{line},7 +{line},7 @@ {heading}\n{HUNK}"


def one_line(name, old):
    return f"diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-{old}\n+new\n"


NEW = "--- /dev/null\n+++ b/{}\n@@ -0,0 +1 @@\n+new\n"
APPLIED = {
    "vendored": (twins(3, name="vendor/llama.cpp/src/cpu/twins.c"), "without the leading vendor/"),
    "bare": (twins(3, name="twins.c"), "applied in src/cpu/"),
    "subfolder": (one_line("x86/quants.c", "one"), "applied in src/"),
    "namesake": (one_line("CMakeLists.txt", "arm"), "applied in src/arm/"),
    "renamed": (twins(3, "void once(void) {"), "landed in `void first(void) {`"),
    "shifted": (twins(15, "void second(void) {"), None),
    "both": (twins(2, "void first(") + f"@@ -6,7 +6,7 @@ void second(\n{HUNK}", None),
    "signature": (
        "--- a/src/cpu/twins.c\n+++ b/src/cpu/twins.c\n@@ -10,3 +10,3 @@ void third(void) {\n"
        " }\n-void second(void) {\n+void second(int) {\n     a();\n",
        None,
    ),
    "vendored, new": (NEW.format("vendor/llama.cpp/src/k.h"), "without the leading vendor/llama"),
    "new": (NEW.format("tools/mine/src/k.h"), None),
}
REFUSED = {
    "several": (one_line("quants.c", "one"), "several ways: in src/arm/; in src/x86/"),
    "moved": (twins(3, "void second(void) {"), "would land in `void first(void) {`, line 3"),
    "cut heading": (twins(7, "void "), "fits only at the lines 3, 13"),
    "in another file": (twins(3, "void third(void) {"), "now in src/cpu/moved.c, and would land"),
    "unnamed": (twins(7), "fits only at the lines 3, 13"),
    "conflict": (twins(3, name="twins.c").replace("old", "older"), "hunk 1 of src/cpu/twins.c"),
}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    lab = QuickLab(tmp_path_factory.mktemp("places"))
    for name, text in FILES.items():
        lab.write(name, text)
    git(lab.folder, "init")
    git(lab.folder, "add", ".")
    git(lab.folder, "commit", "-m", "Twins")
    return {"git": str(lab.folder), "commit": git(lab.folder, "rev-parse", "HEAD").strip()}


def patched(lab, tree, text):
    lab.study(sources={"t": tree}, builds={"mine": {"patches": [lab.write("p.patch", text).name]}})
    # The tree is no CMake project, so its build always fails.
    lab.run(code=4)


@pytest.mark.parametrize("name", APPLIED)
def test_where_one_reading_fits_it_is_taken_and_told(lab, tree, name):
    text, told = APPLIED[name]
    patched(lab, tree, text)
    assert lab.row("failures")["stage"] == "build"
    assert [told in row["warning"] for row in lab.table("warnings")] == [True] * bool(told)
    changes = (lab.artifact("patch", "mine") / "changes.diff").read_text()
    assert ("@@ void second" in changes) == (name in ("shifted", "both"))


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubtful_patch_is_refused_with_the_choices(lab, tree, name):
    text, cause = REFUSED[name]
    patched(lab, tree, text)
    assert cause in lab.row("failures", stage="patch")["reason"]


def test_a_hunks_heading_is_not_in_the_key(lab, tree):
    def refs(heading):
        lab.write("p.patch", twins(3, heading))
        lab.study(sources={"t": tree}, builds={"mine": {"patches": ["p.patch"]}})
        return lab.refs()

    assert refs("") == refs("void first(void) {")
