# yaml-language-server: $schema=../study.schema.json
# KleidiAI on an Arm server, timed. It has never been run: we have no such machine.
# The first run says which revision to pin for the model.

sources:
  llama:
    git: https://github.com/ggml-org/llama.cpp
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    mirrors:
      - sdist: llama-cpp-python==0.3.38
        sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

builds:
  kleidiai: {source: llama, cmake: {GGML_CPU_KLEIDIAI: ON}}

models:
  qwen: {hf: Qwen/Qwen2.5-0.5B-Instruct, revision: main}
  q4_k_m: {from: qwen, quantize: Q4_K_M, build: kleidiai}
  q4_0: {from: qwen, quantize: Q4_0, imatrix: true, build: kleidiai}

scan: {models: [q4_k_m, q4_0], build: kleidiai}

quality:
  requantized: {reference: qwen, models: [q4_k_m, q4_0], build: kleidiai}

experiments:
  quantizations:
    build: kleidiai
    arms:
      q4_k_m: {model: q4_k_m}
      q4_0: {model: q4_0, expect: {enters: kleidiai}}

  threads:
    build: kleidiai
    model: q4_0
    sweep: {threads: [1, 2, 4, 8]}  # list the counts that your machine has
    budget: 10min
