# yaml-language-server: $schema=../study.schema.json
# SME2 on Apple silicon (M4 or later), timed. It has never been run: we have no such machine.
# The first run says which revision to pin for the model. The arms with 2 threads assume an SME cap
# of 2, as on an M4 Max; the log of any trace has yours.

sources:
  llama:
    git: https://github.com/ggml-org/llama.cpp
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    mirrors:
      - sdist: llama-cpp-python==0.3.38
        sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

builds:
  stock: &kleidiai {source: llama, cmake: {GGML_CPU_KLEIDIAI: ON}}
  phase-aware: {<<: *kleidiai, patches: [../patches/kleidiai-phase-aware.patch]}
  default-threads: {<<: *kleidiai, patches: [../patches/kleidiai-default-threads.patch]}

models:
  qwen: {hf: Qwen/Qwen2.5-0.5B-Instruct, revision: main}
  q4_0: {from: qwen, quantize: Q4_0, build: stock}

scan: {models: [q4_0], build: stock}

experiments:
  threads:
    build: stock
    model: q4_0
    sweep: {threads: [1, 2, 4, 8, 12]}
    budget: 10min

  phase-aware:
    model: q4_0
    arms:
      stock: {build: stock}
      phase-aware:
        build: phase-aware
        env: {GGML_KLEIDIAI_PHASE_AWARE: 1}
        expect: {enters: sme2}
      stock-t2: {build: stock, threads: 2, expect: {enters: sme2}}
    compare: {arm: phase-aware, baseline: stock-t2}
    gate:
      - {metric: throughput, workload: decode, arms: [phase-aware], uplift: 0%}
      - {metric: throughput, workload: prefill, arms: [phase-aware], min_ratio: 0.95}

  default-threads:
    driver: completion
    model: q4_0
    arms:
      stock: {build: stock}
      patched: {build: default-threads, expect: {log: default to the SME cap, enters: sme2}}
      stock-t2: {build: stock, threads: 2}
      kill-switch:
        build: default-threads
        env: {GGML_KLEIDIAI_AUTO_THREADS: 0}
        expect: {not_log: default to the SME cap, tie: stock}
    compare: {arm: patched, baseline: stock-t2}
    margin: 5%
    gate:
      - {metric: throughput, workload: decode, arms: [patched], uplift: 5%}
      - {metric: throughput, workload: prefill, arms: [patched], min_ratio: 0.95}

  # The same arm name makes this a part of the decision on the patch.
  default-threads-served:
    driver: server
    model: q4_0
    workloads:
      chat:
        requests: 100
        concurrency: 4
        prompt: {median: 200, p95: 800}
        generate: {median: 64, p95: 200}
    arms:
      stock: {build: stock}
      patched: {build: default-threads, expect: {log: default to the SME cap}}
    gate:
      - {metric: throughput, uplift: 0%}
      - {metric: e2e_p99, max_ratio: 1.1}
      - {metric: ttft_p99, max_ratio: 1.1}
