// What llama-quantize calls, with an importance matrix and without, as a custom operation.
#include <stdlib.h>

#include "family.h"

static void quantize_and_back(Tensor result, const struct ggml_tensor *x, const struct ggml_tensor *importance, int thread, int threads, void *data) {
    enum ggml_type kind = (intptr_t) data / 2;
    int64_t width = x->ne[0], rows = ggml_nrows(x), first = rows * thread / threads, count = rows * (thread + 1) / threads - first;
    char *quantized = malloc(rows * ggml_row_size(kind, width));
    ggml_quantize_chunk(kind, x->data, quantized, first * width, count, width, (intptr_t) data % 2 ? importance->data : NULL);
    ggml_get_type_traits(kind)->to_float(quantized + first * ggml_row_size(kind, width), (float *) result->data + first * width, count * width);
    free(quantized);
}

FAMILY(quantize, "QUANTIZE", 40) {
    enum ggml_type kind = type("to", EVERY_TYPE);
    // The codebooks of the smallest types take seconds to make.
    if (!ggml_is_quantized(kind) || (ggml_type_name(kind)[0] == 'i' && ggml_type_name(kind)[2] < '4')) return NULL;
    int64_t width = blocks("width", ggml_blck_size(kind), 4096), rows = size("rows", 1, 70);
    costs(1000.0 * width * rows);
    Tensor x = scaled(input("x", PLAIN, GGML_TYPE_F32, width, rows, 1, 1), MODEST_MAGNITUDE);
    Tensor importance = between(input("importance", PLAIN, GGML_TYPE_F32, width, 1, 1, 1), 0.5, 2);
    return ggml_map_custom2(ctx, x, importance, quantize_and_back, GGML_N_TASKS_MAX, (void *) (intptr_t) (2 * kind + flag("weighted", 50)));
}
