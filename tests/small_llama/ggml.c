/* A back end with three operations. The macro FAULT names a way to compute them otherwise. */
#include <stdlib.h>
#include <string.h>

#include "graph.h"

static ggml_backend_sched_eval_callback callback;

static bool is(const char *fault) { return !strcmp(FAULT, fault); }

static void compute(struct ggml_tensor *node) {
    const float *first = node->src[0]->buffer->values;
    const struct buffer *second = node->src[1] ? node->src[1]->buffer : NULL;
    int width = node->ne[0];
    for (int n = 0; n < width * node->ne[1]; n++) {
        float *result = &node->buffer->values[n];
        int row = n / width, column = n % width;
        if (node->op == GGML_OP_GET_ROWS) *result = first[second->tokens[row] * WIDTH + column];
        if (node->op == GGML_OP_SCALE) *result = is("rounding") ? first[n] / 3 : first[n] * (1.0f / 3);
        if (node->op == GGML_OP_SCALE && is("lossy")) *result *= 1.002f;
        /* As a kernel that serves only while the graph is not cut. */
        if (node->op == GGML_OP_SCALE && is("fusion") && !callback) *result *= 1.002f;
        if (node->op != GGML_OP_MUL_MAT) continue;
        int count = is("tail") && node->ne[1] == 7 ? WIDTH / 4 : WIDTH;
        *result = 0;
        for (int k = 0; k < count; k++) *result += first[column * WIDTH + k] * second->values[row * WIDTH + k];
    }
}

enum ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t unused, struct ggml_cgraph *graph) {
    for (int n = 0; n < NODES; n++) {
        compute(graph->nodes[n]);
        if (callback && callback(graph->nodes[n], true, NULL)) callback(graph->nodes[n], false, NULL);
    }
    return GGML_STATUS_SUCCESS;
}

ggml_backend_t ggml_backend_sched_get_tensor_backend(ggml_backend_sched_t unused, struct ggml_tensor *node) { return NULL; }

void ggml_backend_sched_set_eval_callback(ggml_backend_sched_t unused, ggml_backend_sched_eval_callback given, void *data) {
    callback = given;
}

void ggml_backend_tensor_get(const struct ggml_tensor *tensor, void *data, size_t offset, size_t bytes) {
    memcpy(data, (char *) tensor->buffer + offset, bytes);
}

void ggml_backend_tensor_set(struct ggml_tensor *tensor, const void *data, size_t offset, size_t bytes) {
    memcpy((char *) tensor->buffer + offset, data, bytes);
}

const struct ggml_type_traits *ggml_get_type_traits(enum ggml_type type) {
    static struct ggml_type_traits none;
    return &none;
}

const char *ggml_op_desc(const struct ggml_tensor *node) {
    return (const char *[]) {"NONE", "GET_ROWS", "SCALE", "MUL_MAT"}[node->op];
}

const char *ggml_type_name(enum ggml_type type) { return type == GGML_TYPE_F32 ? "f32" : "i32"; }
size_t ggml_type_size(enum ggml_type type) { return 4; }
size_t ggml_row_size(enum ggml_type type, int64_t count) { return 4 * count; }
int64_t ggml_nrows(const struct ggml_tensor *tensor) { return tensor->ne[1]; }
int64_t ggml_nelements(const struct ggml_tensor *tensor) { return tensor->ne[0] * tensor->ne[1]; }
size_t ggml_nbytes(const struct ggml_tensor *tensor) { return 4 * ggml_nelements(tensor); }
bool ggml_is_empty(const struct ggml_tensor *tensor) { return false; }
bool ggml_backend_buffer_is_host(ggml_backend_buffer_t buffer) { return !getenv("ON_A_GPU"); }
int ggml_graph_n_nodes(struct ggml_cgraph *graph) { return NODES; }
struct ggml_tensor *ggml_graph_node(struct ggml_cgraph *graph, int n) { return graph->nodes[n]; }
struct ggml_tensor **ggml_graph_nodes(struct ggml_cgraph *graph) { return graph->nodes; }
