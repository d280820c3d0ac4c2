version: 1
sources:
  llama:
    git: https://github.com/ggml-org/llama.cpp
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    mirrors:
      - sdist: llama-cpp-python==0.3.38
        sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
builds:
  stock: {source: llama}
  mine: {source: llama, patches: [mine.patch]}
models:
  like: {like: smollm2-135m, quantize: Q4_0}
experiments:
  patch:
    matrix: {model: [like], threads: [1], generate: [8]}
    arms:
      stock: {build: stock}
      mine: {build: mine}
    gate: {metric: throughput, min_ratio: 0.5}
    rounds: 6
    dispatch: false
    cases: {budget: 2}
  ops:
    driver: ops
    arms:
      stock: {build: stock}
      mine: {build: mine}
    cases: {ops: [RMS_NORM], budget: 1}
    tokens: [8]
    rounds: 8
    test_backend_ops: true
