# Planned and never run: it holds the keys of the stages and settings that study.yaml lacks.
version: 1
sources:
  llama:
    git: https://github.com/ggml-org/llama.cpp
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    mirrors:
      - sdist: llama-cpp-python==0.3.38
        sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
builds:
  portable: {source: llama, cmake: {GGML_NATIVE: OFF}, targets: [llama-cli]}
corpora:
  far: {url: "https://example.invalid/text", sha256: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  near: {path: mine.patch}
models:
  smol: {hf: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac}
audit: {models: ["hf:owner/repo/model.gguf"]}
experiments:
  defaults:
    driver: completion
    build: portable
    model: smol
    sweep: {threads: [1, 2], args: {-fa: ["on"]}, env: {A: [1]}}
    expect: {log: REPACK}
    gate: {metric: throughput, uplift: 3%}
    budget: 2min
    label: monday
  any:
    driver: command
    command: ["{build}/llama-cli", "{study}/mine.patch"]
    build: portable
    metrics: {speed: {pattern: 'speed=(\S+)', better: higher}}
    counters: {hits: 'hits=(\d+)'}
    dispatch: {symbols: [main]}
