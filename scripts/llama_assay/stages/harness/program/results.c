// What a case has computed, and what from, as floats in the order of their indices.
#include "harness.h"

void append_tensor(Floats *floats, Tensor tensor) {
    floats->values = realloc(floats->values, (floats->count + ggml_nelements(tensor) + 1) * sizeof(float));
    for (int64_t row = 0; row < ggml_nrows(tensor); row++, floats->count += tensor->ne[0])
        row_to_floats(tensor, first_element(tensor) + row_offset(tensor, row), floats->values + floats->count);
}

static bool is_result(Tensor node) {
    bool is_used = false;
    for (int n = 0; n < ggml_graph_n_nodes(current.graph); n++)
        for (int k = 0; k < GGML_MAX_SRC; k++) is_used |= ggml_graph_node(current.graph, n)->src[k] == node && ggml_graph_node(current.graph, n) != node;
    return node->op != GGML_OP_NONE && (!is_used || node->flags & GGML_TENSOR_FLAG_OUTPUT);
}

static int by_value(const void *one, const void *other) { return (*(float *) one > *(float *) other) - (*(float *) one < *(float *) other); }

// ggml leaves the order of ties open, and that of the top k. So indices count by the values that they
// point at. One that is out of range, or comes twice, becomes NaN.
static void look_up(Tensor node, Tensor sorted, float *indices) {
    Floats from = {0};
    append_tensor(&from, sorted->src[0]);
    int64_t width = sorted->src[0]->ne[0], count = is_op(sorted, "ARGMAX") ? 1 : node->ne[0];
    for (int64_t row = 0; row < ggml_nelements(node) / count; row++) {
        float *own = indices + row * count, *values = from.values + row * width;
        for (int64_t n = 0, at; n < count; n++) {
            if ((at = own[n]) < 0 || at >= width) own[n] = NAN;
            else own[n] = values[at], values[at] = NAN;
        }
        if (is_op(sorted, "TOP_K")) qsort(own, count, sizeof *own, by_value);
    }
    free(from.values);
}

void append_results(Floats *floats) {
    for (int n = 0; n < ggml_graph_n_nodes(current.graph); n++) {
        Tensor node = ggml_graph_node(current.graph, n), root = node->view_src ? node->view_src : node;
        if (!is_result(node)) continue;
        append_tensor(floats, node);
        if ((is_op(root, "ARGSORT") || is_op(root, "TOP_K") || is_op(root, "ARGMAX")) && ggml_nrows(node) == ggml_nrows(root))
            look_up(node, root, floats->values + floats->count - ggml_nelements(node));
    }
}

static void describe(FILE *out, Tensor t) {
    fprintf(out, "\"op\":\"%s\",\"type\":\"%s\",\"shape\":[%lld,%lld,%lld,%lld]", ggml_op_desc(t), ggml_type_name(t->type),
            (long long) t->ne[0], (long long) t->ne[1], (long long) t->ne[2], (long long) t->ne[3]);
}

// The first input gives a case its type and its width.
void describe_case(FILE *out) {
    Tensor first = current.input_count ? current.inputs[0].node : ggml_graph_node(current.graph, 0);
    fprintf(out, "\"type\":\"%s\",\"width\":%lld,\"threads\":%d", ggml_type_name(first->type), (long long) first->ne[0], current.threads);
}

static bool is_computed(Tensor tensor) { return computes(tensor) || (tensor->op != GGML_OP_NONE && is_computed(tensor->src[0])); }

// Each node comes after its sources. One that is not computed has its values in `inputs`.
static int describe_node(FILE *out, Tensor node, Tensor *told, int *count, Floats *inputs) {
    for (int n = 0; n < *count; n++)
        if (told[n] == node) return n;
    int sources[GGML_MAX_SRC];
    for (int k = 0; k < GGML_MAX_SRC; k++) sources[k] = node->src[k] && node->src[k] != node && is_computed(node) ? describe_node(out, node->src[k], told, count, inputs) : -1;
    fputs(*count ? ",{" : "{", out);
    describe(out, node);
    fprintf(out, ",\"is_result\":%s,\"start\":%lld,\"sources\":[", is_result(node) ? "true" : "false", is_computed(node) ? -1 : (long long) inputs->count);
    for (int k = 0; k < GGML_MAX_SRC; k++) fprintf(out, k ? ",%d" : "%d", sources[k]);
    fputs("],\"parameters\":[", out);
    for (size_t k = 0; k < sizeof node->op_params / sizeof *node->op_params; k++) fprintf(out, k ? ",%d" : "%d", node->op_params[k]);
    fputs("]}", out);
    if (!is_computed(node)) append_tensor(inputs, node);
    told[*count] = node;
    return (*count)++;
}

void describe_graph(FILE *out, Floats *inputs) {
    Tensor told[MOST_TENSORS];
    int count = 0;
    fputs("\"nodes\":[", out);
    for (int n = 0; n < ggml_graph_n_nodes(current.graph); n++)
        if (is_result(ggml_graph_node(current.graph, n))) describe_node(out, ggml_graph_node(current.graph, n), told, &count, inputs);
    fputs("]", out);
}
