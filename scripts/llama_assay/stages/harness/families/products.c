// MUL_MAT and MUL_MAT_ID, in every type and buffer type, and the fusions that start with one.
#include "family.h"

#define WIDEST 16384

static int64_t row_count(void) { return has_packed_weights() ? blocks("rows", 4, 4096) : size("rows", 1, 4100); }

// Mostly such that every honest kernel agrees with the exact result.
static Tensor for_a_product(Tensor x, enum ggml_type weights) {
    return flag("lossy", 25) ? scaled(x, "0 3") : lossless_for(scaled(x, MODEST_MAGNITUDE), weights);
}

static Tensor activations(enum ggml_type weights, int64_t width, int64_t ne1, int64_t ne2, int64_t ne3) {
    bool is_half = weights == GGML_TYPE_F16 || weights == GGML_TYPE_BF16;
    enum ggml_type own = flag("same_type", 15) && (is_half || weights == GGML_TYPE_Q8_0) ? weights : GGML_TYPE_F32;
    if (weights == GGML_TYPE_F32) own = type("x_type", "f32 f32 f32 f32 f32 f16 bf16");
    return for_a_product(input("x", ROWS, own, width, ne1, ne2, ne3), weights);
}

static Tensor product(enum ggml_type kind, int64_t planes, int64_t batches) {
    int64_t width = blocks("width", ggml_blck_size(kind), WIDEST), rows = row_count(), tokens = size("tokens", 1, 600);
    int64_t shared = few("shared_planes", 1, 8), shared_batches = has_packed_weights() ? 1 : few("shared_batches", 1, 3);
    costs((double) width * rows * tokens * planes * batches * shared * shared_batches);
    Tensor w = maybe_distant(weights("w", ROWS, kind, width, rows, planes, batches), 1);
    return ggml_mul_mat(ctx, w, activations(kind, width, tokens, planes * shared, batches * shared_batches));
}

FAMILY(matrices, "MUL_MAT", 420) {
    enum ggml_type kind = type("type", EVERY_TYPE);
    if (has_packed_weights() || !flag("stacked", 40)) return product(kind, 1, 1);
    int64_t planes = few("planes", 1, 8);
    return product(kind, planes, few("batches", 1, 3));
}

FAMILY(experts, "MUL_MAT_ID", 200) {
    enum ggml_type kind = type("type", EVERY_TYPE);
    int64_t width = blocks("width", ggml_blck_size(kind), WIDEST), rows = row_count(), tokens = size("tokens", 1, 600);
    int64_t experts = size("experts", 1, 260), used = size("used", 1, experts < 10 ? experts : 10);
    costs((double) width * rows * tokens * used);
    Tensor w = maybe_distant(weights("w", ROWS, kind, width, rows, experts, 1), 2);
    Tensor x = for_a_product(input("x", ROWS, GGML_TYPE_F32, width, flag("own_inputs", 50) ? used : 1, tokens, 1), kind);
    bool skipped = false;
#ifdef SKIPS_EXPERTS
    skipped = flag("skipped", 15);
#endif
    Tensor ids = distinct_indices(input("ids", PADDED, GGML_TYPE_I32, used, tokens, 1, 1), experts, skipped);
    return ggml_mul_mat_id(ctx, w, x, ids);
}

FAMILY(after_a_product, "MUL_MAT+ADD MUL_MAT+MUL MUL_MAT+SILU", 8) {
    Tensor y = product(type("type", "f32 f16 q4_0 q8_0 q4_K"), 1, 1);
    if (is(op, "MUL_MAT+SILU")) return ggml_silu(ctx, y);
    Tensor other = input("other", DENSE, GGML_TYPE_F32, y->ne[0], flag("for_each_token", 50) ? y->ne[1] : 1, 1, 1);
    return is(op, "MUL_MAT+ADD") ? ggml_add(ctx, y, other) : ggml_mul(ctx, y, other);
}

FAMILY(outer, "OUT_PROD", 20) {
    enum ggml_type kind = type("type", "f32 f32 f32 f32 f16 q4_0 q8_0 q4_K");
    int64_t width = blocks("width", ggml_blck_size(kind), 2048), rows = size("rows", 1, 300), terms = size("terms", 1, 600);
    int64_t planes = few("planes", 1, 4), batches = few("batches", 1, 3), shared = few("shared_planes", 1, 3), shared_batches = few("shared_batches", 1, 2);
    costs(3.0 * width * rows * terms * planes * batches * shared * shared_batches);
    Tensor a = input("a", PADDED, kind, width, terms, planes, batches);
    return ggml_out_prod(ctx, a, input("b", STRIDED, GGML_TYPE_F32, rows, terms, planes * shared, batches * shared_batches));
}
