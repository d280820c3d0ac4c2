/* The work that a program really does, whatever it reports. The order `work` names a folder, whose
 * work.txt gets these lines:
 *
 *   graph TOKENS NANOSECONDS   a graph was computed, on any back end
 *   clear                      the context was emptied, as it is before each repetition
 *   type NAME                  with the order `types`: the CPU has computed with this type
 */
#include <string.h>

#include "ggml-backend.h"
#include "ggml-cpu.h"
#include "hook.h"
#include "names.h"

enum { BUFFER_BYTES = 1 << 20 };

int clearings, graphs_computed;
int64_t tokens_computed;

/* Nothing is written while the clock runs: the program's exit does that. */
static FILE *work(void) {
    static FILE *file;
    static char buffer[BUFFER_BYTES];
    if (!file && order("work")) {
        setvbuf(file = open_in(order("work"), "work.txt", "w"), buffer, _IOFBF, sizeof buffer);
    }
    return file;
}

/* For most of 2025 that input had no name. */
const struct ggml_tensor *tokens_of(const struct ggml_tensor *node) {
    if (node->op != GGML_OP_GET_ROWS || !is_computed(node)) return NULL;
    bool embeds = !strncmp(node->src[0]->name, "token_embd", 10);
    return embeds || strstr(node->src[1]->name, "inp_tokens") ? node->src[1] : NULL;
}

enum ggml_status OURS(ggml_backend_sched_graph_compute_async)(ggml_backend_sched_t scheduler,
                                                              struct ggml_cgraph *graph) {
    static __typeof__(&ggml_backend_sched_graph_compute_async) real;
    if (!real) real = ORIGINAL(ggml_backend_sched_graph_compute_async);
    const struct ggml_tensor *tokens = NULL;
    for (int n = 0; n < ggml_graph_n_nodes(graph) && !tokens; n++) {
        tokens = tokens_of(ggml_graph_node(graph, n));
    }
    long long count = tokens ? ggml_nelements(tokens) : 0, began = now(CLOCK_MONOTONIC);
    enum ggml_status status = real(scheduler, graph);
    long long took = now(CLOCK_MONOTONIC) - began;
    graphs_computed++;
    tokens_computed += count;
    if (work()) fprintf(work(), "graph %lld %lld\n", count, took);
    return status;
}
STAND_IN(ggml_backend_sched_graph_compute_async);

static void note_clearing(void) {
    clearings++;
    if (work()) fputs("clear\n", work());
}

#ifdef HAS_MEMORY
void OURS(llama_memory_clear)(llama_memory_t memory, bool data) {
    static __typeof__(&llama_memory_clear) real;
    if (!real) real = ORIGINAL(llama_memory_clear);
    note_clearing();
    real(memory, data);
}
STAND_IN(llama_memory_clear);
#else
void OURS(CLEAR_CACHE)(struct llama_context *context) {
    note_clearing();
    ORIGINAL(CLEAR_CACHE)(context);
}
STAND_IN(CLEAR_CACHE);
#endif

static void note_type(enum ggml_type type) {
    static bool seen[GGML_TYPE_COUNT];
    if (!seen[type]) fprintf(work(), "type %s\n", ggml_type_name(type));
    seen[type] = true;
}

void note_types(struct ggml_cgraph *graph, traits_t traits) {
    for (int n = 0; n < ggml_graph_n_nodes(graph); n++) {
        const struct ggml_tensor *node = ggml_graph_node(graph, n);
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
