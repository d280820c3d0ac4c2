# yaml-language-server: $schema=study.schema.json
# Run it with `llama-assay run THIS_FILE`. Paths are relative to it.
version: 1

sources:
  llama:
    git: https://github.com/ggml-org/llama.cpp  # or the folder of your checkout
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    mirrors:  # they hold this commit alone: drop them when you move it
      - sdist: llama-cpp-python==0.3.38
        sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

builds:
  stock: {source: llama}
  mine:
    source: llama
    patches: []  # your files, in order; until then this is stock against itself
    cmake: {}  # as in {GGML_LLAMAFILE: OFF}

models:  # for a file of your own: {path: ~/models/mine.gguf}
  smol:
    hf: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  smol-q4_0: {from: smol, quantize: Q4_0}

experiments:
  my-change:
    model: smol-q4_0
    workloads:
      decode: {generate: 32}
      prefill: {prompt: 128}
    arms:  # the first is the baseline; an arm may also have model, threads, args and env
      stock: {build: stock}
      mine: {build: mine}
    margin: 2%  # a smaller difference is a tie
    budget: 2min
    # gate:  # makes the exit code tell whether to keep it
    #   - {metric: throughput, workload: decode, uplift: 3%}
    #   - {metric: throughput, workload: prefill, min_ratio: 0.98}
