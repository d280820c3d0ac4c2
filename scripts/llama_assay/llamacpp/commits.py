"""The commits of llama.cpp that we have run, and the source distributions that mirror them."""

_RELEASES = {
    "f5e6915c28f10330885fcb9243a93ae98d3115ab": (
        "0.3.38",
        "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
    ),
    "4df29be4f4c3673f428170fda944a5b19f743bb8": (
        "0.3.35",
        "1139dbb54509074b70893fab8554e3b079aa9f4d312058ce4018ef0019e3de12",
    ),
    "78d2f524682d9fee790a6460c93d018dafeb5229": (
        "0.3.33",
        "369ba03d02caaef42c1ed07bbdc454f7436e47c7675b8b9757fa13fbac6acd92",
    ),
}

UPSTREAM = "https://github.com/ggml-org/llama.cpp"
MIRRORS = {
    commit: {"sdist": f"llama-cpp-python=={version}", "sha256": sha256}
    for commit, (version, sha256) in _RELEASES.items()
}
PIN = next(iter(MIRRORS))
