/* What ggml leaves open, so that two right builds may differ there. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "values.h"

static bool is_op(const struct ggml_tensor *node, const char *name) {
    return !strcmp(ggml_op_desc(node), name);
}

/* After its outputs, a recurrent operation has slots for its latest states. One is written for each
 * token, and with more tokens than slots only the first has to be. */
void clear_unwritten(struct ggml_tensor *node) {
    bool is_delta = is_op(node, "GATED_DELTA_NET");
    int64_t slots = node->op_params[0];
    if (!(is_delta || is_op(node, "SSM_SCAN")) || slots < 2) return;
    const struct ggml_tensor *values = node->src[is_delta ? 2 : 1];
    int64_t tokens = values->ne[2], written = tokens <= slots ? tokens : is_delta ? 1 : slots;
    size_t states = ggml_nbytes(node) - ggml_nelements(values) * sizeof(float);
    size_t bytes = states / slots * (slots - written);
    void *zeros = memset(allocate(bytes + 1), 0, bytes);
    if (bytes) ggml_backend_tensor_set(node, zeros, ggml_nbytes(node) - bytes, bytes);
    free(zeros);
}

static int ascending(const void *one, const void *other) {
    return (*(float *) one > *(float *) other) - (*(float *) one < *(float *) other);
}

/* The values that a row of indices points to. False if one is out of range, or comes twice. */
static bool look_up(const struct ggml_tensor *node, const char *row, const int32_t *indices, float *found) {
    const struct ggml_tensor *keys = node->src[0];
    bool *taken = calloc(keys->ne[0], sizeof *taken), is_sound = true;
    for (int64_t n = 0; n < node->ne[0] && is_sound; n++) {
        is_sound = indices[n] >= 0 && indices[n] < keys->ne[0] && !taken[indices[n]];
        if (is_sound) taken[indices[n]] = true, found[n] = *(float *) (row + indices[n] * keys->nb[0]);
    }
    free(taken);
    if (is_sound && is_op(node, "TOP_K")) qsort(found, node->ne[0], sizeof *found, ascending);
    return is_sound;
}

/* Equal values may be sorted in any order, and TOP_K promises no order at all. */
bool differs_only_in_ties(const struct ggml_tensor *node, const char *ours, const char *theirs) {
    const struct ggml_tensor *keys = node->src[0];
    if (!(is_op(node, "ARGSORT") || is_op(node, "TOP_K")) || keys->type != GGML_TYPE_F32) return false;
    const int64_t *ne = node->ne;
    char *all = fetch(keys);
    float *own = allocate(2 * ne[0] * sizeof *own), *other = own + ne[0];
    bool alike = true;
    for (int64_t n = 0; n < ggml_nrows(node) && alike; n++) {
        const char *row = all + n % ne[1] * keys->nb[1] + n / ne[1] % ne[2] * keys->nb[2] +
                          n / ne[1] / ne[2] * keys->nb[3];
        alike = look_up(node, row, (int32_t *) ours + n * ne[0], own) &&
                look_up(node, row, (int32_t *) theirs + n * ne[0], other);
        for (int64_t k = 0; k < ne[0] && alike; k++) alike = own[k] == other[k];
    }
    free(all);
    free(own);
    return alike;
}
