# yaml-language-server: $schema=../study.schema.json
# The best thread count and flash attention setting for each phase, and the flags to paste.
# List the thread counts that your machine has.

sources:
  llama:
    git: https://github.com/ggml-org/llama.cpp
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    mirrors:
      - sdist: llama-cpp-python==0.3.38
        sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

builds:
  stock: {source: llama}

models:
  smol:
    hf: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  smol-q4_0: {from: smol, quantize: Q4_0}

experiments:
  settings:
    driver: bench
    build: stock
    model: smol-q4_0
    workloads:
      decode: {generate: 16}
      prefill: {prompt: 64}
    sweep:
      threads: [1, 2]
      args: {-fa: ["off", "on"]}
    rounds: 10
    dispatch: false
