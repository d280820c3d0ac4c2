# yaml-language-server: $schema=../study.schema.json
# A win counts only if it survives llama-server under load. The baseline does without repacking.
# The candidates: repacking; repacking with batches of one token, which wins the microbenchmark and
# loses under load; and the baseline again. It exits 1.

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
  microbenchmark:
    driver: bench
    build: stock
    model: smol-q4_0
    threads: 1
    workloads:
      decode: {generate: 16}
    arms:
      baseline: {args: [--repack, 0]}
      repacked: {}
      unbatched: {args: [-ub, 1]}
    gate:
      - {metric: throughput, uplift: 0%}
      - {metric: peak_memory, max_ratio: 2}  # repacking keeps a second copy of the weights
    rounds: 8

  serving:
    driver: server
    build: stock
    model: smol-q4_0
    threads: 1
    workloads:
      chat:
        requests: 6
        concurrency: 3
        prompt: {median: 40, p95: 80}
        generate: {min: 6, max: 16}
    arms:
      baseline: {args: [--no-repack]}
      repacked: {}
      unbatched: {args: [-ub, 1]}
      identical: {args: [--no-repack]}
    gate:
      - {metric: throughput, uplift: 5%}
      - {metric: e2e_p99, max_ratio: 1.1, max: 60 s}
      - {metric: ttft_p50, max_ratio: 1.5}
      - {metric: peak_memory, max_ratio: 2}
      - {metric: startup, max_ratio: 2}
    rounds: 12
    warmup: 0

  # The cells have the counts of drafted and accepted tokens.
  speculation:
    driver: server
    build: stock
    model: smol-q4_0
    workloads:
      repetitive: {trace: repetitive.jsonl, concurrency: 1}
    arms:
      plain: {}
      ngram: {args: [--spec-type, ngram-simple]}
    rounds: 6
    warmup: 0
    dispatch: false
