# What the jobs run in under `--sdm conda`. The compiler stays the host's, and is in the keys.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - git
  - cmake>=3.28
  - ninja>=1.11
  - numpy>=1.26
  - pip>=23
  - psutil>=6
  - pydantic>=2.10,<3
  - pyyaml>=6
  - requests>=2.32
  - tenacity>=9
  - urllib3>=2
  - webencodings>=0.5
  - pip:
      - frida>=17,<18
      - gguf>=0.17
      - httpx2>=2
      - huggingface_hub>=2
      - unidiff>=1
