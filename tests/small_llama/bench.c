/* Speaks like llama-bench. With the variable SKIPPED it leaves out so many tokens, and with
 * SHORT_CLOCK it reports half its time. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "llama.h"

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void run(struct llama_context *context, int batches, int tokens) {
    struct llama_batch batch = llama_batch_init(tokens, 0, 1);
    batch.n_tokens = tokens;
    for (int n = 0; n < batches; n++) {
        llama_decode(context, batch);
        llama_synchronize(context);
    }
}

int main(int argc, char **argv) {
    int prompt = 0, generate = 0, threads = 1, repeats = 1, progress = 0;
    for (int n = 1; n < argc; n++) {
        if (!strcmp(argv[n], "--help")) return !puts(getenv("OLD") ? "--model --n-gen jsonl" : "");
        if (!strcmp(argv[n], "-p")) prompt = atoi(argv[n + 1]);
        if (!strcmp(argv[n], "-n")) generate = atoi(argv[n + 1]);
        if (!strcmp(argv[n], "-t")) threads = atoi(argv[n + 1]);
        if (!strcmp(argv[n], "-r")) repeats = atoi(argv[n + 1]);
        progress |= !strcmp(argv[n], "--progress");
    }
    struct llama_context *context = llama_init_from_model(NULL, (struct llama_context_params) {0});
    llama_memory_clear(context, false);
    run(context, 1, 1);
    char samples[4096] = "";
    long long total = 0;
    for (int n = 1; n <= repeats; n++) {
        llama_memory_clear(context, false);
        long long began = now();
        if (progress) fprintf(stderr, "llama-bench: benchmark 1/1: generation run %d/%d\n", n, repeats);
        int skipped = getenv("SKIPPED") ? atoi(getenv("SKIPPED")) : 0;
        prompt ? run(context, 1, prompt - skipped) : run(context, generate - skipped, 1);
        long long took = (now() - began) / (getenv("SHORT_CLOCK") ? 2 : 1);
        sprintf(samples + strlen(samples), " %lld", took);
        total += took;
    }
    printf("{\"n_threads\": %d, \"n_prompt\": %d, \"n_gen\": %d, \"avg_ns\": %lld, \"samples_ns\": [",
           threads, prompt, generate, total / repeats);
    for (char *each = strtok(samples, " "); each; each = strtok(NULL, " ")) {
        printf("%s%s", each == samples + 1 ? "" : ", ", each);
    }
    puts("]}");
    fflush(stdout);
    llama_free(context);
}
