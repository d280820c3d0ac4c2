"""Shell scripts that speak like llama.cpp's programs. A model file holds `SPEED LOSS`."""

import sys

from lab import ROOT

ARGUMENTS = """
while [ $# -gt 0 ]; do
  case $1 in
    -m) read speed loss < "$2";; -p) prompt=$2;; -n) generate=$2;; --chunks) chunks=$2;;
    -ctk) [ "$2" = q4_0 ] && loss=$((loss + 1000)) && speed=$((speed * 2));;
    -d) [ "$FAST_AT_DEPTH" = "$speed" ] && speed=$((speed * 2));;
    --kl-divergence-base) logits=$2;; --kl-divergence) comparing=1;;
  esac
  shift
done
"""
BENCH = """
echo "{\\"n_prompt\\": $prompt, \\"n_gen\\": $generate, \\"avg_ns\\": $((1000000000 / speed))}"
"""
PERPLEXITY = """
[ -n "$FLAKY" ] && [ -n "$comparing" ] && mkdir "$FLAKY/once" 2>/dev/null && loss=1000
if [ -z "$comparing" ]; then
  echo $chunks > "$logits.chunks"
  echo $loss > "$logits"; echo "$FINE" >> "$logits"
  echo "[1]9.0,Final estimate: PPL = 9.0 +/- 0.1"; exit
fi
apart=$((loss - $(head -n 1 "$logits"))); apart=${apart#-}
kl=$(printf %d.%03d $((apart / 1000)) $((apart % 1000)))
for chunk in $(seq $(cat "$logits.chunks")); do
  echo "$chunk 9.0 ± 0.1 0.0 ± 0.0 $kl ± 0.0 0.0 ± 0.0 % 99.0 ± 0.1 %"
done
"""
TIMED = {"build": "b", "dispatch": False, "mode": "process", "rounds": 10, "warmup": 0}


def install(lab, **models):
    """Returns the sections of a study that has them as the build `b`."""
    server = (ROOT / "tests" / "fake_server.py").read_text()
    lab.write("bin/llama-server", f"#!{sys.executable} -S\n{server}").chmod(0o755)
    for name, script in (("bench", BENCH), ("perplexity", PERPLEXITY)):
        lab.write(f"bin/llama-{name}", f"#!/bin/sh\n{ARGUMENTS}{script}").chmod(0o755)
    paths = {name: {"path": str(lab.write(f"{name}.gguf", text))} for name, text in models.items()}
    return {"builds": {"b": {"path": "bin"}}, "models": paths}
