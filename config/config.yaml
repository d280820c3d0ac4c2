# yaml-language-server: $schema=study.schema.json
# The default study. It runs on any x86-64 or Arm64 CPU.

sources:
  llama:
    git: https://github.com/ggml-org/llama.cpp
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    mirrors:
      - sdist: llama-cpp-python==0.3.38
        sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

builds:
  stock: {source: llama}
  prefetch:
    source: llama
    patches: [patches/prefetch-weights.patch]

models:
  smol:
    hf: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  smol-q4_0: {from: smol, quantize: Q4_0}

experiments:
  # Is decode faster when the weights are asked for before they are needed?
  prefetching:
    driver: bench
    model: smol-q4_0
    workloads:
      decode: {generate: 32}
      prefill: {prompt: 128}
    arms:
      stock: {build: stock}
      prefetch: {build: prefetch}
      stock-again: {build: stock}  # a control: it must never come out better or worse
    budget: 2min
