/* The control for logits: each long sum is moved as another order of its terms would move it.
 * With the order `halves`, this build rounds products with F16 matrices to F16. A GPU may round any so. */
#include <stdlib.h>
#include <string.h>

#include "values.h"

static const float OF_FLOATS = 0x1p-22f, OF_HALVES = 0x1p-9f;

static struct ggml_tensor **nodes;
static uint32_t chance = 1;

static void begin(struct ggml_cgraph *graph) { nodes = ggml_graph_nodes(graph); }

static void round_otherwise(int from, int to) {
    struct ggml_tensor *node = nodes[to - 1];
    const char *op = ggml_op_desc(node);
    bool sums = strstr(op, "MUL_MAT") || strstr(op, "NORM") || strstr(op, "FLASH_ATTN");
    if (!sums || node->type != GGML_TYPE_F32) return;
    bool on_a_device = !ggml_backend_buffer_is_host(node->buffer) && !strstr(op, "NORM");
    float most = on_a_device || (order("halves") && type_of(node) == GGML_TYPE_F16) ? OF_HALVES : OF_FLOATS;
    float *values = allocate(value_bytes(node));
    copy_values(node, (char *) values, OUT_OF_NODE);
    for (int64_t n = 0; n < ggml_nelements(node); n++) {
        chance = chance * 1664525 + 1013904223;
        values[n] *= 1 + most * ((int32_t) chance * 0x1p-31f);
    }
    copy_values(node, (char *) values, INTO_NODE);
    free(values);
}

static void end(void) {}

const struct observer rounder = {begin, round_otherwise, end};
