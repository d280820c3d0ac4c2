/* Reading, writing and comparing the values that a node has computed. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "names.h"
#include "values.h"

/* An error is taken over at least so many values, so that a wrong row cannot hide in a batch. */
enum { FEWEST_VALUES = 512 };

const struct ggml_tensor *shape_of(const struct ggml_tensor *node) {
#ifdef HAS_SET_ROWS
    if (node->op == GGML_OP_SET_ROWS) return node->src[0];
#endif
    return node;
}

enum ggml_type type_of(const struct ggml_tensor *node) {
    enum ggml_op op = node->op;
    bool reads_weights = op == GGML_OP_MUL_MAT || op == GGML_OP_MUL_MAT_ID || op == GGML_OP_GET_ROWS;
    return (op == GGML_OP_FLASH_ATTN_EXT ? node->src[1] : reads_weights ? node->src[0] : node)->type;
}

size_t value_bytes(const struct ggml_tensor *node) {
    return ggml_row_size(node->type, shape_of(node)->ne[0]) * ggml_nrows(shape_of(node));
}

void *fetch(const struct ggml_tensor *tensor) {
    void *data = allocate(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, data, 0, ggml_nbytes(tensor));
    return data;
}

/* `indices` are the values of SET_ROWS' second input, and NULL for any other node. */
static size_t offset_of(const struct ggml_tensor *node, const char *indices, int64_t i1, int64_t i2,
                        int64_t i3) {
    if (indices) {
        const struct ggml_tensor *rows = node->src[1];
        const char *place = indices + i1 * rows->nb[0] + i2 % rows->ne[1] * rows->nb[1] +
                            i3 % rows->ne[2] * rows->nb[2];
        int64_t row = rows->type == GGML_TYPE_I64 ? *(int64_t *) place : *(int32_t *) place;
        i1 = row >= 0 && row < node->ne[1] ? row : 0;
    }
    return i1 * node->nb[1] + i2 * node->nb[2] + i3 * node->nb[3];
}

static void copy_span(struct ggml_tensor *node, char *packed, size_t offset, size_t bytes,
                      enum direction direction) {
    if (bytes && direction == INTO_NODE) ggml_backend_tensor_set(node, packed, offset, bytes);
    if (bytes && direction == OUT_OF_NODE) ggml_backend_tensor_get(node, packed, offset, bytes);
}

/* In as few spans as can be, since each may be a transfer from a device. */
void copy_values(struct ggml_tensor *node, char *packed, enum direction direction) {
    const int64_t *ne = shape_of(node)->ne;
    char *indices = shape_of(node) == node ? NULL : fetch(node->src[1]);
    size_t row = ggml_row_size(node->type, ne[0]), item = ggml_type_size(node->type);
    size_t piece = node->nb[0] == item ? row : item, start = 0, bytes = 0;
    for (int64_t n = 0; n < ne[1] * ne[2] * ne[3]; n++) {
        size_t offset = offset_of(node, indices, n % ne[1], n / ne[1] % ne[2], n / ne[1] / ne[2]);
        for (size_t at = 0; at < row; at += piece, bytes += piece, offset += node->nb[0]) {
            if (offset == start + bytes) continue;
            copy_span(node, packed, start, bytes, direction);
            packed += bytes;
            start = offset;
            bytes = 0;
        }
    }
    copy_span(node, packed, start, bytes, direction);
    free(indices);
}

static float *as_floats(enum ggml_type type, const char *packed, int64_t count) {
    float *values = allocate(count * sizeof(float));
    ggml_to_float_t convert = to_float_of(type);
    if (type == GGML_TYPE_F32) {
        memcpy(values, packed, count * sizeof(float));
    } else if (convert) {
        convert(packed, values, count);
    } else {
        size_t item = ggml_type_size(type);
        for (int64_t n = 0; n < count; n++) values[n] = *(int32_t *) (packed + n * item);
    }
    return values;
}

static int ascending(const void *one, const void *other) {
    return (*(double *) one > *(double *) other) - (*(double *) one < *(double *) other);
}

struct difference compare_values(const struct ggml_tensor *node, const char *ours,
                                 const char *theirs) {
    struct difference worst = {0};
    if (!memcmp(ours, theirs, value_bytes(node))) return worst;
    if (differs_only_in_ties(node, ours, theirs)) return (struct difference) {1e-30};
    int64_t count = ggml_nelements(shape_of(node)), row = shape_of(node)->ne[0];
    int64_t span = (FEWEST_VALUES + row - 1) / row * row;
    float *found = as_floats(node->type, ours, count);
    float *expected = as_floats(node->type, theirs, count);
    double whole = 0;
    for (int64_t n = 0; n < count; n++) {
        whole += isfinite(expected[n]) ? (double) expected[n] * expected[n] : 0;
    }
    /* A row of zeros is held against a little of the others. */
    double least = 1e-6 * whole / count * span + 1e-30;
    double *errors = allocate((count / span + 1) * sizeof *errors);
    size_t spans = 0;
    worst.error = 1e-30;
    for (int64_t start = 0; start < count; start += span) {
        double apart = 0, size = least, most = -1;
        int64_t at = start;
        for (int64_t n = start; n < start + span && n < count; n++) {
            bool alike = found[n] == expected[n] || (isnan(found[n]) && isnan(expected[n]));
            double gap = alike ? 0 : (double) found[n] - expected[n];
            gap = isfinite(gap) ? gap * gap : 1e60;
            size += isfinite(expected[n]) ? (double) expected[n] * expected[n] : 0;
            apart += gap;
            if (gap > most) most = gap, at = n;
        }
        double error = errors[spans++] = apart / size;
        if (error > worst.error) {
            worst = (struct difference) {error, 0, at % row, at / row, found[at], expected[at]};
        }
    }
    qsort(errors, spans, sizeof *errors, ascending);
    worst.typical = errors[spans / 2];
    free(errors);
    free(found);
    free(expected);
    return worst;
}

static double log_sum(const float *logits, int count) {
    double most = -INFINITY, sum = 0;
    for (int n = 0; n < count; n++) most = logits[n] > most ? logits[n] : most;
    for (int n = 0; n < count; n++) sum += expf(logits[n] - most);
    return most + log(sum);
}

void add_score(struct score *score, const float *ours, const float *theirs, int count) {
    int our_top = 0, their_top = 0;
    if (memcmp(ours, theirs, count * sizeof(float))) {
        double our_sum = log_sum(ours, count), their_sum = log_sum(theirs, count);
        for (int n = 0; n < count; n++) {
            double likely = expf(theirs[n] - their_sum);
            score->divergence += likely ? likely * (theirs[n] - their_sum - ours[n] + our_sum) : 0;
            our_top = ours[n] > ours[our_top] ? n : our_top;
            their_top = theirs[n] > theirs[their_top] ? n : their_top;
        }
        score->unlike++;
    }
    score->scored++;
    score->agreeing += our_top == their_top;
}

void report_score(struct score score) {
    char number[32];
    snprintf(number, sizeof number, "%.6e", score.divergence);
    event("\"scored\": %d, \"unlike\": %d, \"agreeing\": %d, \"divergence\": %s", score.scored,
          score.unlike, score.agreeing, isfinite(score.divergence) ? number : "Infinity");
}
