executor: slurm
# This makes the workflow plan on a node.
config: [cluster=slurm]
jobs: 50
latency-wait: 60
# Name your nodes with --default-resources slurm_partition=NAME constraint=FEATURE.
set-resources:
  build: {runtime: 60}
  convert: {runtime: 60}
  imatrix: {runtime: 240}
  quantize: {runtime: 60}
  probe: {runtime: 60}
  measure: {runtime: 240}
  dispatch: {runtime: 120}
  load: {runtime: 30}
  reference: {runtime: 240}
  quality: {runtime: 240}
  hook: {runtime: 10}
  layout: {runtime: 60}
  counted: {runtime: 60}
  harness: {runtime: 10}
  upstream: {runtime: 20}
  cases: {runtime: 60}
  output: {runtime: 120}
  text: {runtime: 120}
  reach: {runtime: 120}

# As in the default profile, which gives the reasons.
keep-going: true
scheduler: greedy
rerun-triggers: [mtime]
ignore-incomplete: true
nolock: true
quiet: [host, reason]
