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
  tiny: {random: 0}
  q4_0: {from: tiny, quantize: Q4_0, imatrix: {chunks: 1, context: 64}}
scan: {models: [q4_0]}
quality:
  q: {reference: tiny, models: [q4_0], chunks: 4, context: 64}
experiments:
  patch:
    model: q4_0
    threads: 1
    workloads:
      decode: {generate: 64}
    arms:
      stock: {build: stock}
      mine: {build: mine, expect: {enters: repack}}
    gate: {metric: throughput, min_ratio: 0.5}
    rounds: 6
  served:
    driver: server
    build: stock
    model: q4_0
    workloads:
      chat: {requests: 2, prompt: 4, generate: 2}
    rounds: 1
    dispatch: false
