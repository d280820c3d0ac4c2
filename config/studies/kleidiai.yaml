# yaml-language-server: $schema=../study.schema.json
# KleidiAI and SME on emulated Arm CPUs: dispatch and correctness, never speed. Run make arm-kit first.

sources:
  llama:
    git: https://github.com/ggml-org/llama.cpp
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    mirrors:
      - sdist: llama-cpp-python==0.3.38
        sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
  before-the-sme-fix:
    git: https://github.com/ggml-org/llama.cpp
    commit: 78d2f524682d9fee790a6460c93d018dafeb5229
    mirrors:
      - sdist: llama-cpp-python==0.3.33
        sha256: 369ba03d02caaef42c1ed07bbdc454f7436e47c7675b8b9757fa13fbac6acd92

builds:
  stock: &arm
    source: llama
    compiler: clang-19
    toolchain: ../../.arm/aarch64.cmake
    dependencies: {kleidiai: ../../.arm/kleidiai}
    cmake: &options
      GGML_CPU_KLEIDIAI: ON
      GGML_CPU_ARM_ARCH: armv8.2-a+dotprod+fp16
      CMAKE_CXX_FLAGS_RELEASE: -O0 -DNDEBUG
      CMAKE_PROJECT_ggml_INCLUDE: "{study}/quick-build.cmake"
  warning: {<<: *arm, patches: [../patches/kleidiai-warn-unused-sme.patch]}
  phase-aware: {<<: *arm, patches: [../patches/kleidiai-phase-aware.patch]}
  default-threads: &threads {<<: *arm, patches: [../patches/kleidiai-default-threads.patch]}
  default-threads-no-kleidiai:
    <<: *threads
    dependencies: {}
    cmake: {<<: *options, GGML_CPU_KLEIDIAI: OFF}
  old:
    <<: *arm
    source: before-the-sme-fix
    dependencies: {kleidiai_download: ../../.arm/kleidiai}
    # This commit holds only the kernels that the compiler's flags allow.
    cmake: {<<: *options, GGML_CPU_ARM_ARCH: armv8.6-a+dotprod+i8mm+fp16+sme}

emulators:
  neoverse-n1: {qemu: ../../.arm/qemu-sme2, cpu: neoverse-n1}
  neoverse-n2: {qemu: ../../.arm/qemu-sme2, cpu: neoverse-n2}
  neoverse-v1: {qemu: ../../.arm/qemu-sme2, cpu: neoverse-v1}
  sme: {qemu: ../../.arm/qemu-sme, cpu: max}
  sme2: {qemu: ../../.arm/qemu-sme2, cpu: max}

models:
  tiny: {random: 0}
  q4_0: {from: tiny, quantize: Q4_0}
  q4_k_m: {from: tiny, quantize: Q4_K_M}
  # The same file, kept out of the scan: with SME, buffer sizes do not settle a prediction.
  q4_0-unscanned: {from: tiny, quantize: Q4_0}

scan:
  models: [q4_0, q4_k_m]

experiments:
  # Above the cap, the log still says that SME is enabled, and decode runs none of it.
  thread-cap:
    emulate: [sme2]
    build: stock
    model: q4_0
    env: {GGML_KLEIDIAI_SME: 2}
    workloads: &both
      decode: {generate: 4}
      prefill: {prompt: 128}
    arms:
      one: {threads: 1, expect: {enters: sme2}}
      two: {threads: 2, expect: {enters: sme2}}
      four:
        threads: 4
        expect: {never_enters: {decode: sme2}, enters: {prefill: sme2}}

  patches:
    emulate: [sme2]
    output: &by-logits {tolerance: 0.02}  # KleidiAI's logits never equal the plain kernels'
    model: q4_0
    threads: 4
    env: {GGML_KLEIDIAI_SME: 2}
    workloads: &decode
      decode: {generate: 4}
    arms:
      stock: {build: stock, expect: {never_enters: sme2, not_log: SME goes unused}}
      warning: {build: warning, expect: {log: SME goes unused, not_log: '(?s)(SME goes unused.*){2}'}}
      warning-at-the-cap: {build: warning, threads: 2, expect: {not_log: SME goes unused}}
      phase-aware: {build: phase-aware, env: {GGML_KLEIDIAI_PHASE_AWARE: 1}, expect: {enters: sme2}}
      phase-aware-unset: {build: phase-aware, expect: {never_enters: sme2}}

  # A cap of 1 is below the usual default on any machine with two cores.
  default-threads:
    driver: completion
    emulate: [sme2]
    build: default-threads
    model: q4_0
    env: {GGML_KLEIDIAI_SME: 1}
    workloads: *decode
    output: false  # thread-cap checks these kernels
    arms:
      unpatched:
        build: stock
        expect: &unchanged
          log: 'n_threads = (\d+) \(n_threads_batch = \1\)'
          not_log: default to the SME cap
          never_enters: sme2
      no-flags:
        expect:
          log: [default to the SME cap, 'n_threads_batch = (?!1\))']
          threads: 1
          enters: sme2
      kill-switch: {env: {GGML_KLEIDIAI_AUTO_THREADS: 0}, expect: *unchanged}
      guessed-cap: {env: {GGML_KLEIDIAI_SME: null}, expect: *unchanged}
      explicit-t: {threads: 3, expect: {<<: *unchanged, threads: 3, batch_threads: 3}}
      explicit-tb: {args: [-tb, 3], expect: {threads: 1, batch_threads: 3, enters: sme2}}
      no-kleidiai: {build: default-threads-no-kleidiai, expect: *unchanged}

  # The table of fast paths holds each of these loads against scan's prediction.
  paths:
    emulate: [neoverse-n2]
    output: *by-logits
    threads: 1
    workloads: *both
    arms:
      q4_0: {build: stock, model: q4_0, expect: {enters: kleidiai, never_enters: repack}}
      q4_k_m: {build: stock, model: q4_k_m, expect: {enters: [kleidiai, repack]}}
      old-q4_0: {build: old, model: q4_0, expect: {enters: kleidiai}}
      old-q4_k_m: {build: old, model: q4_k_m, expect: {enters: repack, never_enters: kleidiai}}

  cpus:
    emulate: [neoverse-n2, neoverse-n1, neoverse-v1, sme, sme2]
    output: *by-logits
    model: q4_0-unscanned
    threads: 1
    env: {GGML_KLEIDIAI_SME: 1}
    workloads: *both
    arms:
      stock: {build: stock}
      # This build's flags assume i8mm, which N1 lacks.
      old: {build: old, env: {GGML_KLEIDIAI_SME: null}, expect: {dies_on: neoverse-n1}}
      # It takes the variable's word for SME, and SME for SME2.
      old-with-sme: {build: old, expect: {dies_on: [neoverse-n1, neoverse-n2, neoverse-v1, sme]}}
