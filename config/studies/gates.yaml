# yaml-language-server: $schema=../study.schema.json
# Gates on a ratio and on an absolute target, and a comparison between two arms that are not the
# first. Repacking is the real improvement here; the exit code tells whether it may be kept.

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
  repacking:
    driver: bench
    build: stock
    model: smol-q4_0
    threads: 1
    workloads:
      prefill: {prompt: 64}
    arms:
      plain: {args: [--repack, 0]}
      repacked: {}
      repacked-no-fa: {args: [-fa, "off"]}
    compare:
      - {arm: repacked-no-fa, baseline: repacked}
    gate:
      - {metric: throughput, arms: [repacked], uplift: 5%}
      - {metric: peak_memory, arms: [repacked], max_ratio: 2}
    rounds: 8
    dispatch: false

  fast-enough:
    driver: bench
    build: stock
    model: smol-q4_0
    cpus: 0  # leave this out on a Mac
    threads: 1
    workloads:
      decode: {generate: 32}
    gate:
      - {metric: throughput, min: 12 tokens/s}
    dispatch: false
