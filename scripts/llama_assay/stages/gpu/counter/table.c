/* The counts go to the end of the file that LLAMA_ASSAY_DISPATCHES names, as lines of KEY COUNT.
 * A line @FUNCTION says that the program has called one of llamacpp/graphs.py's marks.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "counter.h"

static struct kernel {
    struct kernel *next;
    uint64_t count, told;
    char key[];
} *kernels;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

uint64_t *llama_assay_counter(const char *key) {
    pthread_mutex_lock(&lock);
    struct kernel *found = kernels;
    while (found && strcmp(found->key, key)) found = found->next;
    if (!found) {
        if (!(found = calloc(1, sizeof *found + strlen(key) + 1))) abort();
        strcpy(found->key, key);
        found->next = kernels;
        kernels = found;
    }
    pthread_mutex_unlock(&lock);
    return &found->count;
}

static void tell(const char *mark) {
    const char *path = getenv("LLAMA_ASSAY_DISPATCHES");
    if (!path) return;
    FILE *file = fopen(path, "a");
    pthread_mutex_lock(&lock);
    for (struct kernel *each = kernels; each && file; each = each->next) {
        if (each->count > each->told) fprintf(file, "%s %llu\n", each->key, (unsigned long long) (each->count - each->told));
        each->told = each->count;
    }
    pthread_mutex_unlock(&lock);
    if (file && mark) fprintf(file, "@%s\n", mark);
    /* A lost line would pass for a kernel that never ran. */
    if (!file || fclose(file)) perror(path), _Exit(1);
}

__attribute__((destructor)) static void tell_the_rest(void) { tell(NULL); }

/* None of them takes more than two words, or returns more than one. */
#define MARK(name)                                                            \
    intptr_t name(void *first, void *second) {                                \
        tell(#name);                                                          \
        intptr_t (*real)(void *, void *) = dlsym(RTLD_NEXT, #name);           \
        return real(first, second);                                           \
    }
MARK(ggml_backend_sched_graph_compute_async)
MARK(llama_memory_clear)
MARK(llama_kv_self_clear)
MARK(llama_kv_cache_clear)
