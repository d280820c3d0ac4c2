/* Standing between two operations, without cutting the graph: fusions run as they do for a user. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "ggml-cpu.h"
#include "hook.h"

enum { PATIENCE_SECONDS = 30 };

const struct observer *observer;
bool skipping;

static struct ggml_cgraph *graph;
static int done;
static bool apart;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static const struct ggml_tensor *awaited;
static int waiting;
static unsigned meetings;

void *original(const char *name, void *caller) {
    void *found = dlsym(RTLD_NEXT, name);
    Dl_info library;
    /* A back end that is loaded at run time is not on the search path. */
    if (!found && dladdr(caller, &library)) {
        found = dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
    }
    if (!found) {
        fprintf(stderr, "llama-assay's hook finds no %s\n", name);
        abort();
    }
    return found;
}

bool is_computed(const struct ggml_tensor *node) {
#ifdef HAS_COMPUTE_FLAG
    if (!(node->flags & GGML_TENSOR_FLAG_COMPUTE)) return false;
#endif
    enum ggml_op op = node->op;
    bool is_view = op == GGML_OP_VIEW || op == GGML_OP_RESHAPE || op == GGML_OP_PERMUTE ||
                   op == GGML_OP_TRANSPOSE;
    return op != GGML_OP_NONE && !is_view && !ggml_is_empty(node);
}

static void reach(const struct ggml_tensor *next) {
    int count = ggml_graph_n_nodes(graph), place = done;
    while (place < count && ggml_graph_node(graph, place) != next) place++;
    if (place < count && place > done) {
        observer->finished(done, place);
        done = place;
    }
}

/* The last thread to come tells the observer. The others sleep, since it may wait for a pipe. */
static void meet(int threads, const struct ggml_tensor *next) {
    pthread_mutex_lock(&lock);
    apart |= waiting && next != awaited;
    awaited = next;
    if (!apart && ++waiting < threads) {
        struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
        for (unsigned ours = meetings; ours == meetings && !apart;) {
            apart |= pthread_cond_timedwait(&released, &lock, &deadline) && ours == meetings;
        }
    } else {
        if (!apart) reach(next);
        waiting = 0;
        meetings++;
        pthread_cond_broadcast(&released);
    }
    pthread_mutex_unlock(&lock);
}

/* Every thread calls this at the start of each node that is not fused with another. */
bool ggml_cpu_extra_compute_forward(struct thread *thread, struct ggml_tensor *node);

bool OURS(ggml_cpu_extra_compute_forward)(struct thread *thread, struct ggml_tensor *node) {
    static bool (*real)(struct thread *, struct ggml_tensor *);
    if (!real) real = ORIGINAL(ggml_cpu_extra_compute_forward);
    if (stepping) start_node(thread, node);
    if (graph && is_computed(node)) meet(thread->count, node);
    return real(thread, node);
}
STAND_IN(ggml_cpu_extra_compute_forward);

enum ggml_status OURS(ggml_graph_compute)(struct ggml_cgraph *computed, struct ggml_cplan *plan) {
    static compute_t real;
    if (!real) real = ORIGINAL(ggml_graph_compute);
    if (skipping) return GGML_STATUS_SUCCESS;
    if (stepping) return compute_in_steps(real, computed, plan);
    static traits_t traits;
    if (!traits && (observer || order("types"))) traits = ORIGINAL(ggml_get_type_traits_cpu);
    if (traits && order("types")) note_types(computed, traits);
    if (!observer) return real(computed, plan);
    event("\"halves\": %d", traits(GGML_TYPE_F16)->vec_dot_type == GGML_TYPE_F16);
    graph = computed;
    done = 0;
    observer->begin(graph);
    enum ggml_status status = real(graph, plan);
    if (apart || !done) event("\"blind\": \"its threads do not start each operation together\"");
    observer->finished(done, ggml_graph_n_nodes(graph));
    observer->end();
    graph = NULL;
    return status;
}
STAND_IN(ggml_graph_compute);
