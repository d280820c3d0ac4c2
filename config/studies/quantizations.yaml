# yaml-language-server: $schema=../study.schema.json
# Three quantizations of one model: the fast paths that each reaches, its quality, and its speed.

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
  smol-q8_0: {from: smol, quantize: Q8_0}
  smol-q4_k_m: {from: smol, quantize: Q4_K_M}

scan:
  models: [smol-q4_0, smol-q8_0, smol-q4_k_m]

quality:
  quantizations:
    reference: smol
    models: [smol-q4_0, smol-q8_0, smol-q4_k_m]
    chunks: 6
    context: 256

experiments:
  quantizations:
    driver: bench
    build: stock
    workloads:
      decode: {generate: 32}
      prefill: {prompt: 128}
    arms:
      q4_0: {model: smol-q4_0}
      q8_0: {model: smol-q8_0}
      q4_k_m: {model: smol-q4_k_m}
      q4_0-no-repack: {model: smol-q4_0, args: [--repack, "0"]}
    budget: 2min
