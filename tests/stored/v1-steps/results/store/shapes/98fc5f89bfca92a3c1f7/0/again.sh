#!/bin/sh
# Runs the same comparison again. To debug the arm, put gdb --args before its program.
export PAIR="$(mktemp -d)"
trap 'rm -r "$PAIR"' EXIT
cp /tmp/study/results/store/shapes/98fc5f89bfca92a3c1f7/0/*.txt "$PAIR" && cd "$PAIR" && mkfifo up down || exit
env -i LLAMA_ASSAY_PAIR="$PAIR" PATH=/usr/bin:/bin LANG=C.UTF-8 LD_PRELOAD=libllama-assay-hook.so LD_LIBRARY_PATH=/tmp/study/results/store/hook/88657944d160aaff6c6b OMP_WAIT_POLICY=passive LLAMA_ASSAY_SIDE=baseline /tmp/study/results/store/build/369d71e6e3ede006cb29/bin/llama-bench -m /tmp/study/results/store/quantize/7c923116b391dc106bee/model.gguf -p 0 -n 8 -r 1 --progress -o jsonl -t 1 >/dev/null 2>&1 &
env -i LLAMA_ASSAY_PAIR="$PAIR" PATH=/usr/bin:/bin LANG=C.UTF-8 LD_PRELOAD=libllama-assay-hook.so LD_LIBRARY_PATH=/tmp/study/results/store/hook/669038f07f00ca417e49 OMP_WAIT_POLICY=passive LLAMA_ASSAY_SIDE=arm /tmp/study/results/store/build/05d445ffd2e31bb7cba9/bin/llama-bench -m /tmp/study/results/store/quantize/7c923116b391dc106bee/model.gguf -p 0 -n 8 -r 1 --progress -o jsonl -t 1 >/dev/null 2>arm.log || tail -n 5 arm.log
wait
echo "The arm's first operations that are off by 1e-9 or more, or else its logits that differ:"
grep -m 10 -E '"error": [1-9][0-9.]+e(\+|-0)' arm.jsonl || grep '"unlike": [1-9]' arm.jsonl
