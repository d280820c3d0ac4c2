/* Speaks like llama-bench. A token takes TOKEN_US of CPU time; FAULT names a way to go wrong. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long long now(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static int setting(const char *name, int fallback) {
    return getenv(name) ? atoi(getenv(name)) : fallback;
}

static int is(const char *fault) { return getenv("FAULT") && !strcmp(getenv("FAULT"), fault); }

int main(int argc, char **argv) {
    int prompt = 0, generate = 0, threads = 1;
    for (int i = 1; i + 1 < argc; i++) {
        if (!strcmp(argv[i], "-p")) prompt = atoi(argv[i + 1]);
        if (!strcmp(argv[i], "-n")) generate = atoi(argv[i + 1]);
        if (!strcmp(argv[i], "-t")) threads = atoi(argv[i + 1]);
    }
    fprintf(stderr, "llama-bench: benchmark 1/1: %s run 1/1\n", prompt ? "prompt" : "generation");
    long long began = now(CLOCK_MONOTONIC), cpu = now(CLOCK_PROCESS_CPUTIME_ID);
    long long cost = 1000LL * (prompt + generate) * setting("TOKEN_US", 1000);
    while (now(CLOCK_PROCESS_CPUTIME_ID) - cpu < cost) {}
    if (is("silent")) return 0;
    printf("{\"backends\": \"CPU\", \"n_threads\": %d, \"n_batch\": %d, \"n_prompt\": %d, "
           "\"n_gen\": %d, \"avg_ns\": %lld}\n",
           threads, setting("BATCH", 2048), prompt, generate, now(CLOCK_MONOTONIC) - began);
    return 0;
}
