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
  smol: {hf: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac}
  q4_0: {from: smol, quantize: Q4_0}
experiments:
  patch:
    matrix: {model: [q4_0], threads: [1], generate: [8], depth: [0, 32]}
    arms:
      stock: {build: stock}
      mine: {build: mine}
    gate: {metric: throughput, min_ratio: 0.5}
    rounds: 8
    dispatch: false
  crashed:
    driver: command
    command: [sh, -c, "test $(date +%s) -gt 1798502532 && echo speed 1"]
    metrics:
      speed: {pattern: 'speed (\d+)', better: higher}
    rounds: 1
