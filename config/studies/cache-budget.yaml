# yaml-language-server: $schema=../study.schema.json
# An environment variable of any engine, with counters beside the speed. It needs no llama.cpp.

experiments:
  cache-budget:
    driver: command
    command: [python3, "{study}/cache_engine.py"]
    metrics:
      speed: {pattern: 'speed=([0-9.]+)', better: higher, unit: tokens/s}
    counters:
      hits: 'hits=(\d+)'
      evictions: 'evictions=(\d+)'
    output: {pattern: 'checksum=(\w+)'}
    arms:
      "off": {env: {CACHE_MB: 0}, expect: {log: cache is off}}
      default: {}
      explicit: {env: {CACHE_MB: 16}}
      too-small: {env: {CACHE_MB: 1}}
    compare:
      - {arm: explicit, baseline: default}
    rounds: 10
