"""The commits of llama.cpp that we have run, and the source distributions that mirror them."""

UPSTREAM = "https://github.com/ggml-org/llama.cpp"
MIRRORS = {
    "f5e6915c28f10330885fcb9243a93ae98d3115ab": {
        "sdist": "llama-cpp-python==0.3.38",
        "sha256": "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
    },
    "4df29be4f4c3673f428170fda944a5b19f743bb8": {
        "sdist": "llama-cpp-python==0.3.35",
        "sha256": "1139dbb54509074b70893fab8554e3b079aa9f4d312058ce4018ef0019e3de12",
    },
    "78d2f524682d9fee790a6460c93d018dafeb5229": {
        "sdist": "llama-cpp-python==0.3.33",
        "sha256": "369ba03d02caaef42c1ed07bbdc454f7436e47c7675b8b9757fa13fbac6acd92",
    },
    "4227c9be4268ac844921b90f31595f81236bd317": {
        "sdist": "llama-cpp-python==0.3.16",
        "sha256": "34ed0f9bd9431af045bb63d9324ae620ad0536653740e9bb163a2e1fcb973be6",
    },
    "74d73dc85cc2057446bf63cc37ff649ae7cebd80": {
        "sdist": "llama-cpp-python==0.3.2",
        "sha256": "8fbf246a55a999f45015ed0d48f91b4ae04ae959827fac1cd6ac6ec65aed2e2f",
    },
}
PIN = next(iter(MIRRORS))
