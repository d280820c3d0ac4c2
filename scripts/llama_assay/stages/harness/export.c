// Linked into the source's own test-backend-ops, in place of two of ggml's functions. Then that program
// computes nothing, and writes its graphs to the file `graphs`, with a line for each in `index`.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "program/stored.h"

#define MOST_TENSORS 200
#define FEW_ELEMENTS (1 << 14)
#define MOST_ELEMENTS (1 << 19)
#define ELEMENTS_OF_A_TEST (1 << 21)
// Further floats repeat these. It is a prime, so that no two rows are alike.
#define MOST_FLOATS 1031
#define MOST_BYTES (1 << 18)

static struct ggml_tensor *tensors[MOST_TENSORS];
static int count;
static FILE *graphs, *index_file;

static bool is_float(const struct ggml_tensor *t) { return t->type == GGML_TYPE_F32 || t->type == GGML_TYPE_F16 || t->type == GGML_TYPE_BF16; }

static bool is_wanted(struct ggml_context *ctx) {
    // The test's own operations, as one number, and what the cases of each such test have taken.
    static struct { uint64_t ops; int64_t cases, elements; } tests[4096];
    uint64_t ops = 1;
    int64_t elements = 0, nodes = 0;
    bool is_generated = false;
    for (struct ggml_tensor *t = ggml_get_first_tensor(ctx); t; t = ggml_get_next_tensor(ctx, t)) {
        const char *op = ggml_op_name(t->op);
        if (strstr(op, "CUSTOM") || !strcmp(op, "SLEEP") || ggml_is_empty(t) || !strncmp(ggml_type_name(t->type), "iq", 2)) return false;
        if (!is_float(t) && ggml_nbytes(t) > MOST_BYTES) return false;
        elements += t->view_src || !strncmp(t->name, "sent_", 5) ? 0 : ggml_nelements(t) * (ggml_is_quantized(t->type) ? 4 : 1);
        if (t->op == GGML_OP_NONE || t->op == GGML_OP_VIEW || t->op == GGML_OP_PERMUTE || t->op == GGML_OP_RESHAPE) continue;
        for (const char *letter = ggml_op_desc(t); *letter; letter++) ops = ops * 131 + *letter;
        nodes++, is_generated = strstr(" MUL_MAT MUL_MAT_ID FLASH_ATTN_EXT CPY SET_ROWS GET_ROWS ROPE SOFT_MAX ", op);
    }
    size_t n = 0;
    while (n + 1 < sizeof tests / sizeof *tests && tests[n].ops && tests[n].ops != ops) n++;
    tests[n].ops = ops;
    // Of the thousands that our families stand in for, a sample will do.
    if (elements > MOST_ELEMENTS || (is_generated && nodes == 1 && tests[n].cases++ % 16)) return false;
    tests[n].elements += elements;
    return elements < FEW_ELEMENTS || tests[n].elements < ELEMENTS_OF_A_TEST;
}

// It comes before any values are made, which would take minutes for the large cases.
ggml_backend_buffer_t ggml_backend_alloc_ctx_tensors(struct ggml_context *ctx, ggml_backend_t backend) {
    return is_wanted(ctx) ? ggml_backend_alloc_ctx_tensors_from_buft(ctx, ggml_backend_get_default_buffer_type(backend)) : NULL;
}

static int number_of(struct ggml_tensor *tensor) {
    if (!tensor) return -1;
    for (int n = 0; n < count; n++)
        if (tensors[n] == tensor) return n;
    number_of(tensor->view_src);
    // A cast is its own second source.
    for (int k = 0; k < GGML_MAX_SRC; k++) number_of(tensor->src[k] == tensor ? NULL : tensor->src[k]);
    if (count == MOST_TENSORS) return -1;
    tensors[count] = tensor;
    return count++;
}

static void write_tensor(struct ggml_tensor *tensor, bool is_output) {
    StoredTensor stored = {.view_offset = tensor->view_offs, .viewed = number_of(tensor->view_src), .is_output = is_output};
    snprintf(stored.op, sizeof stored.op, "%s", ggml_op_name(tensor->op));
    snprintf(stored.type, sizeof stored.type, "%s", ggml_type_name(tensor->type));
    for (int k = 0; k < 4; k++) stored.ne[k] = tensor->ne[k], stored.nb[k] = tensor->nb[k];
    for (int k = 0; k < 10; k++) stored.sources[k] = k < GGML_MAX_SRC ? number_of(tensor->src[k]) : -1;
    memcpy(stored.parameters, tensor->op_params, sizeof stored.parameters);
    if (tensor->op == GGML_OP_NONE && !tensor->view_src)
        stored.byte_count = is_float(tensor) && ggml_nelements(tensor) > MOST_FLOATS ? MOST_FLOATS * ggml_type_size(tensor->type) : ggml_nbytes(tensor);
    fwrite(&stored, sizeof stored, 1, graphs);
    fwrite(tensor->data, 1, stored.byte_count, graphs);
}

static void write_graph(struct ggml_cgraph *graph, const struct ggml_tensor *const *outputs, size_t output_count) {
    if (!graphs && !((graphs = fopen("graphs", "wb")) && (index_file = fopen("index", "w")))) perror("graphs"), exit(1);
    count = 0;
    for (int n = 0; n < ggml_graph_n_nodes(graph); n++)
        if (ggml_graph_node(graph, n)->op != GGML_OP_NONE) number_of(ggml_graph_node(graph, n));
    if (count == MOST_TENSORS) return;
    long start = ftell(graphs);
    fwrite(&(uint64_t) {count}, sizeof(uint64_t), 1, graphs);
    for (int n = 0; n < count; n++) {
        bool is_output = false;
        for (size_t k = 0; k < output_count; k++) is_output |= outputs[k] == tensors[n];
        write_tensor(tensors[n], is_output);
    }
    fprintf(index_file, "%ld %ld %s", start, ftell(graphs) - start, count ? ggml_type_name(tensors[0]->type) : "none");
    for (int n = 0; n < count; n++) fprintf(index_file, " %s", ggml_op_desc(tensors[n]));
    fputs("\n", index_file);
    if (fflush(graphs) || fflush(index_file)) perror("graphs"), exit(1);
}

bool ggml_backend_compare_graph_backend(ggml_backend_t one, ggml_backend_t other, struct ggml_cgraph *graph, ggml_backend_eval_callback callback, void *data
#if defined(HAS_num_test_nodes)
    , const struct ggml_tensor *const *outputs, size_t output_count) {
#elif defined(HAS_test_node)
    , struct ggml_tensor *output) {
    const struct ggml_tensor *outputs[] = {output};
    size_t output_count = 1;
#else
    ) {
    const struct ggml_tensor **outputs = NULL;
    size_t output_count = 0;
#endif
    // With one back end on both sides, it only repeats a graph.
    if (one != other) write_graph(graph, outputs, output_count);
    return true;
}
