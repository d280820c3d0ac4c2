# yaml-language-server: $schema=../study.schema.json
# Which fast path popular models reach on three kinds of CPU. It reads their headers alone.

audit:
  list: ../popular-ggufs.txt
  cpus: [avx2, neoverse-n2, sme2]
