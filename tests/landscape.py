"""Scripts that stand in for llama.cpp, with settings for `tune` to find."""

import gguf
import numpy as np

import stand_ins

# A model's speed and loss follow from its name. A small micro-batch helps only without attention.
ARGUMENTS = """
threads=2 ubatch=512 attention=auto cache=f16
while [ $# -gt 0 ]; do
  case $1 in
    -m) model=$2;; -p) prompt=$2;; -n) generate=$2;; -t) threads=$2;; -ub) ubatch=$2;;
    -fa) attention=$2;; -ctk) cache=$2;; --chunks) chunks=$2;; --help) exit;;
    --kl-divergence-base) logits=$2;; --kl-divergence) comparing=1;;
  esac
  shift
done
speed=100 loss=0
case $model in */ruined.gguf) speed=900 loss=2000;; */good.gguf) speed=200 loss=10;; esac
[ $cache = q4_0 ] && speed=$((speed * 3)) loss=$((loss + 500))
"""
LANDSCAPE = """
[ $threads = 3 ] && exit 9
[ $threads = 1 ] && speed=$((prompt ? speed / 2 : speed * 3 / 2))
[ $attention = off ] && speed=$((prompt && ubatch == 128 ? speed * 2 : speed * 95 / 100))
"""
NOISE = "speed=$((speed * 1000 + speed * ($(od -An -N1 -tu1 /dev/urandom) - 128) / 40))\n"
RESULT = """
printf '{"n_prompt": %s, "n_gen": %s, "avg_ns": %s, "n_threads": %s, "n_ubatch": %s}\\n' \\
  $prompt $generate $(((prompt + generate) * 1000000000 / speed)) $threads $ubatch
"""
COMMON = ("--programs", "bin", "--text", "text.txt", "--chunks", "1")
COMMON += ("-p", "256", "-ub", "128,512", "-n", "64", "-t", "1,2")


def install(lab, landscape=LANDSCAPE):
    scripts = {"bench": landscape + RESULT, "perplexity": stand_ins.PERPLEXITY}
    for name, script in scripts.items():
        lab.write(f"bin/llama-{name}", f"#!/bin/sh\n{ARGUMENTS}{script}").chmod(0o755)
    for name, size in (("best", 96), ("good", 64), ("ruined", 32)):
        writer = gguf.GGUFWriter(lab.folder / f"{name}.gguf", "llama")
        writer.add_tensor("token_embd.weight", np.zeros((size, 32), np.float32))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    lab.write("text.txt", "Some text.")
    return lab
