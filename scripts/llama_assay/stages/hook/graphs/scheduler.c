/* Every graph goes through ggml's scheduler, whichever back ends compute it. */
#include <stdlib.h>
#include <string.h>

#include "graphs.h"

const struct observer *observer;
struct ggml_cgraph *scheduled;
enum cutting cutting;
bool skipping, seen_whole, all_seen_whole = true, multiplies_halves = true;
int graphs_computed;

static int done;

static void begin_nothing(struct ggml_cgraph *graph) {}
static void see_nothing(int from, int to) {}
static void end_nothing(void) {}
const struct observer bystander = {begin_nothing, see_nothing, end_nothing};

bool is_computed(const struct ggml_tensor *node) {
#ifdef HAS_COMPUTE_FLAG
    if (!(node->flags & GGML_TENSOR_FLAG_COMPUTE)) return false;
#endif
    enum ggml_op op = node->op;
    bool is_view = op == GGML_OP_VIEW || op == GGML_OP_RESHAPE || op == GGML_OP_PERMUTE ||
                   op == GGML_OP_TRANSPOSE;
    return op != GGML_OP_NONE && !is_view && !ggml_is_empty(node);
}

/* For most of 2025 that input had no name. */
const struct ggml_tensor *tokens_of(const struct ggml_tensor *node) {
    if (node->op != GGML_OP_GET_ROWS || !is_computed(node)) return NULL;
    bool embeds = !strncmp(node->src[0]->name, "token_embd", 10);
    return embeds || strstr(node->src[1]->name, "inp_tokens") ? node->src[1] : NULL;
}

int64_t count_tokens(struct ggml_cgraph *graph) {
    for (int n = 0; n < ggml_graph_n_nodes(graph); n++) {
        const struct ggml_tensor *tokens = tokens_of(ggml_graph_node(graph, n));
        if (tokens) return ggml_nelements(tokens);
    }
    return 0;
}

/* Most nodes have a name like Qcur-7, and some take theirs from a result of an earlier layer. */
int layer_of(const struct ggml_tensor *node, int before) {
    const char *dash = node->name;
    while ((dash = strchr(dash, '-')) && (dash[1] < '0' || dash[1] > '9')) dash++;
    int named = dash && is_computed(node) ? atoi(dash + 1) : -1;
    return named > before ? named : before;
}

static bool is_on_a_device(struct ggml_cgraph *graph) {
    for (int n = 0; n < ggml_graph_n_nodes(graph); n++) {
        ggml_backend_buffer_t buffer = ggml_graph_node(graph, n)->buffer;
        if (is_computed(ggml_graph_node(graph, n)) && buffer && !ggml_backend_buffer_is_host(buffer)) {
            return true;
        }
    }
    return false;
}

static bool is_product(const struct ggml_tensor *node) {
    return node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID || node->op == GGML_OP_FLASH_ATTN_EXT;
}

/* Back ends fuse a product with what follows it, and with another of the same input. */
static bool ends_stretch(ggml_backend_sched_t scheduler, int place) {
    struct ggml_tensor **nodes = ggml_graph_nodes(scheduled);
    int count = ggml_graph_n_nodes(scheduled), next = place + 1, before = place;
    while (next < count && !is_computed(nodes[next])) next++;
    if (next >= count) return true;
    if (ggml_backend_sched_get_tensor_backend(scheduler, nodes[place]) != ggml_backend_sched_get_tensor_backend(scheduler, nodes[next])) return true;
    while (before >= done && !is_product(nodes[before])) before--;
    return is_product(nodes[next]) && (before < done || nodes[before]->src[1] != nodes[next]->src[1]);
}

/* It returns a bool in llama.cpp, and an int in ik_llama.cpp. */
static __typeof__(((ggml_backend_sched_eval_callback) NULL)(NULL, false, NULL))
at_node(struct ggml_tensor *node, bool asking, void *scheduler) {
    if (asking && !is_computed(node)) return false;
    int count = ggml_graph_n_nodes(scheduled), place = done;
    while (place < count && ggml_graph_node(scheduled, place) != node) place++;
    if (asking) return cutting == AT_EACH_NODE || ends_stretch(scheduler, place);
    if (place < count) {
        observer->finished(done, place + 1);
        done = place + 1;
    }
    return true;
}

typedef __typeof__(&ggml_backend_sched_graph_compute_async) schedule_t;

static enum ggml_status compute_cut(schedule_t real, ggml_backend_sched_t scheduler) {
    done = 0;
    observer->begin(scheduled);
    ggml_backend_sched_set_eval_callback(scheduler, at_node, scheduler);
    enum ggml_status status = real(scheduler, scheduled);
    ggml_backend_sched_set_eval_callback(scheduler, NULL, NULL);
    for (int place = done; place < ggml_graph_n_nodes(scheduled); place++) {
        if (is_computed(ggml_graph_node(scheduled, place))) {
            event("\"unwatched\": \"its scheduler does not tell of every operation\"");
            break;
        }
    }
    observer->end();
    return status;
}

enum ggml_status OURS(ggml_backend_sched_graph_compute_async)(ggml_backend_sched_t scheduler,
                                                              struct ggml_cgraph *graph) {
    static schedule_t real;
    if (!real) real = ORIGINAL(ggml_backend_sched_graph_compute_async);
    enum ggml_status status = GGML_STATUS_SUCCESS;
    long long tokens = count_tokens(graph), began = now(CLOCK_MONOTONIC);
    if (!skipping && !depth_is_stored()) {
        scheduled = graph;
        seen_whole = false;
        status = observer && cutting ? compute_cut(real, scheduler) : real(scheduler, graph);
        scheduled = NULL;
        all_seen_whole &= seen_whole;
        if (!seen_whole && stops == AT_NODES) give_up_steps();
        if (!seen_whole && graphs_computed < 2 && is_on_a_device(graph)) note_device();
    }
    graphs_computed++;
    tokens_computed += tokens;
    if (work()) fprintf(work(), "graph %lld %lld\n", tokens, now(CLOCK_MONOTONIC) - began);
    return status;
}
STAND_IN(ggml_backend_sched_graph_compute_async);
