/* Standing between two operations, without cutting the graph: fusions run as they do for a user. */
#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>

#include "cpu.h"

enum { PATIENCE_SECONDS = 30 };

static struct ggml_cgraph *graph;
static int done;
static bool apart, is_whole;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static const struct ggml_tensor *awaited;
static int waiting;
static unsigned meetings;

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
    if (is_whole && !thread->number) seen_whole = true;
    if (stops == AT_NODES) start_node(thread, node);
    if (graph && is_computed(node)) meet(thread->count, node);
    return real(thread, node);
}
STAND_IN(ggml_cpu_extra_compute_forward);

typedef __typeof__(&ggml_get_type_traits_cpu) traits_t;

static void note_type(enum ggml_type type) {
    static bool seen[GGML_TYPE_COUNT];
    if (!seen[type]) fprintf(work(), "type %s\n", ggml_type_name(type));
    seen[type] = true;
}

static void note_types(struct ggml_cgraph *computed, traits_t traits) {
    for (int n = 0; n < ggml_graph_n_nodes(computed); n++) {
        const struct ggml_tensor *node = ggml_graph_node(computed, n);
        if (!is_computed(node)) continue;
        note_type(node->type);
        for (int input = 0; input < GGML_MAX_SRC; input++) {
            if (node->src[input]) note_type(node->src[input]->type);
        }
        enum ggml_op op = node->op;
        if (op == GGML_OP_MUL_MAT || op == GGML_OP_MUL_MAT_ID || op == GGML_OP_FLASH_ATTN_EXT) {
            note_type(traits(type_of(node))->vec_dot_type);
        }
    }
}

enum ggml_status OURS(ggml_graph_compute)(struct ggml_cgraph *computed, struct ggml_cplan *plan) {
    static compute_t real;
    static traits_t traits;
    if (!real) real = ORIGINAL(ggml_graph_compute);
    if (!traits) traits = ORIGINAL(ggml_get_type_traits_cpu);
    is_whole = scheduled && ggml_graph_n_nodes(computed) == ggml_graph_n_nodes(scheduled);
    if (is_whole && stops == AT_NODES) return compute_in_steps(real, computed, plan);
    if (order("types")) note_types(computed, traits);
    if (is_whole) multiplies_halves = traits(GGML_TYPE_F16)->vec_dot_type == GGML_TYPE_F16;
    if (!observer || cutting) return real(computed, plan);
    graph = computed;
    done = 0;
    observer->begin(graph);
    enum ggml_status status = real(graph, plan);
    if (apart || !done) event("\"unwatched\": \"its threads do not start each operation together\"");
    observer->finished(done, ggml_graph_n_nodes(graph));
    observer->end();
    graph = NULL;
    return status;
}
STAND_IN(ggml_graph_compute);
