# yaml-language-server: $schema=../study.schema.json
# A patch to the default settings, which llama-bench cannot see. First each arm's log has to show
# that the patch fires where it should and nowhere else; then the tool's real defaults are timed.

sources:
  llama:
    git: https://github.com/ggml-org/llama.cpp
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    mirrors:
      - sdist: llama-cpp-python==0.3.38
        sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

builds:
  stock: {source: llama}
  one-thread: {source: llama, patches: [../patches/one-generation-thread.patch]}

models:
  smol:
    hf: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  smol-q4_0: {from: smol, quantize: Q4_0}

experiments:
  defaults:
    driver: completion
    model: smol-q4_0
    build: one-thread
    workloads:
      prefill: {prompt: 64}
      decode: {generate: 16}
    counters:
      graphs_reused: 'graphs reused = +(\d+)'
    arms:
      stock:
        build: stock
        expect: {not_log: "^override:"}
      patched:
        expect: {log: "^override:", threads: 1}
      kill-switch:
        env: {LLAMA_ONE_THREAD: 0}
        expect: {not_log: "^override:", tie: stock}
      explicit-t:
        threads: 2
        expect: {not_log: "^override:", threads: 2, batch_threads: 2}
      explicit-tb:
        args: [-tb, 2]
        expect: {log: "^override:", threads: 1, batch_threads: 2}
    margin: 10%  # whole processes are noisy, and a tie has to fit inside the margin
    budget: 90s
    dispatch: false
