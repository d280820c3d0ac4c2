# yaml-language-server: $schema=../config/study.schema.json
# A study that builds and downloads nothing, to try the workflow in seconds:
#   snakemake --cores 1 --directory .test --configfile .test/config.yaml

experiments:
  compression:
    driver: command
    command: [sh, -c, 'echo bytes=$(seq 20000 | gzip "$LEVEL" | wc -c)']
    metrics:
      size: {pattern: 'bytes= *([0-9]+)', better: lower, unit: bytes}
    arms:
      fastest: {env: {LEVEL: "-1"}}
      again: {env: {LEVEL: "-1"}, expect: {tie: fastest}}
    rounds: 6
