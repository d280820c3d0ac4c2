// Runs of operations that a GPU computes in one kernel, in the forms that llama.cpp gives them.
#include "family.h"

#define WEIGHTS "f32 f16 q4_0 q8_0 q4_K q6_K"

static Tensor dense(const char *name, int64_t ne0, int64_t ne1, int64_t ne2) { return input(name, DENSE, GGML_TYPE_F32, ne0, ne1, ne2, 1); }

// Most of these fusions are for decode.
static int64_t token_count(void) { return flag("batch", 40) ? size("tokens", 2, 40) : 1; }

GPU_FAMILY(keys, "RMS_NORM+MUL+ROPE RMS_NORM+MUL+ROPE+SET_ROWS ROPE+SET_ROWS RMS_NORM+SET_ROWS", 10) {
    int64_t width = blocks("width", 2, 512), heads = few("heads", 1, 9), tokens = token_count();
    Tensor x = dense("x", width, heads, tokens), weight = strstr(op, "MUL") ? dense("weight", width, 1, 1) : NULL;
    Tensor positions = strstr(op, "ROPE") ? indices(input("positions", PLAIN, GGML_TYPE_I32, tokens, 1, 1, 1), size("context", 1, 4000)) : NULL;
    Tensor cache = NULL, cells = NULL;
    if (strstr(op, "SET_ROWS")) {
        cache = input("cache", PLAIN, type("cache_type", "f16 f16 f32"), width * heads, tokens + few("spare_cells", 0, 40), 1, 1);
        cells = distinct_indices(input("cells", PLAIN, GGML_TYPE_I64, tokens, 1, 1, 1), cache->ne[1], false);
    }
    if (strstr(op, "RMS")) x = ggml_rms_norm(ctx, x, 1e-6f);
    if (weight) x = ggml_mul(ctx, x, weight);
    if (positions) x = ggml_rope_ext(ctx, x, positions, NULL, flag("partial", 30) ? blocks("turned", 2, width) : width, flag("neox", 50) ? 2 : 0, 4096, 10000, 1, 0, 1, 32, 1);
#ifdef HAS_ggml_set_rows
    if (cache) return ggml_set_rows(ctx, cache, ggml_view_2d(ctx, x, width * heads, tokens, x->nb[2], 0), cells);
#endif
    return cache ? NULL : x;
}

GPU_FAMILY(sums, "ADD+ADD ADD+ADD+RMS_NORM+MUL", 10) {
    const char *names[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"};
    int64_t width = size("width", 1, 8200), tokens = token_count(), count = size("terms", 3, 10);
    Tensor terms[10], weight = strstr(op, "MUL") ? dense("weight", width, 1, 1) : NULL;
    for (int n = 0; n < count; n++) terms[n] = input(names[n], PADDED, GGML_TYPE_F32, width, tokens, 1, 1);
    Tensor y = terms[0];
    for (int n = 1; n < count; n++) y = ggml_add(ctx, y, terms[n]);
    return weight ? ggml_mul(ctx, ggml_rms_norm(ctx, y, 1e-6f), weight) : y;
}

GPU_FAMILY(after_a_matrix, "MUL_MAT+ADD+ADD MUL_MAT+SWIGLU", 12) {
    enum ggml_type kind = type("type", WEIGHTS);
    int64_t width = blocks("width", ggml_blck_size(kind), 4096), rows = size("rows", 1, 1100), tokens = token_count();
    costs(2.0 * width * rows * tokens);
    Tensor w = input("w", PLAIN, kind, width, rows, 1, 1), x = lossless_for(dense("x", width, tokens, 1), kind);
    if (is(op, "MUL_MAT+ADD+ADD")) {
        Tensor bias = dense("bias", rows, tokens, 1), residual = dense("residual", rows, tokens, 1);
        return ggml_add(ctx, ggml_add(ctx, ggml_mul_mat(ctx, w, x), bias), residual);
    }
#ifdef HAS_ggml_swiglu_split
    Tensor up = input("up", PLAIN, kind, width, rows, 1, 1);
    return ggml_swiglu_split(ctx, ggml_mul_mat(ctx, w, x), ggml_mul_mat(ctx, up, x));
#endif
    return NULL;
}

GPU_FAMILY(after_experts, "MUL_MAT_ID+MUL MUL_MAT_ID+ADD_ID MUL_MAT_ID+ADD_ID+MUL", 12) {
    enum ggml_type kind = type("type", WEIGHTS);
    int64_t width = blocks("width", ggml_blck_size(kind), 2048), rows = size("rows", 1, 600), tokens = token_count();
    int64_t experts = size("experts", 1, 40), used = size("used", 1, experts < 8 ? experts : 8);
    costs((double) width * rows * tokens * used);
    Tensor w = input("w", PLAIN, kind, width, rows, experts, 1), x = lossless_for(dense("x", width, flag("own_inputs", 50) ? used : 1, tokens), kind);
    Tensor ids = distinct_indices(input("ids", PADDED, GGML_TYPE_I32, used, tokens, 1, 1), experts, false);
    Tensor bias = strstr(op, "ADD_ID") ? dense("bias", rows, experts, 1) : NULL, shares = strstr(op, "+MUL") ? dense("shares", 1, used, tokens) : NULL;
    Tensor y = ggml_mul_mat_id(ctx, w, x, ids);
#ifdef HAS_ggml_add_id
    if (bias) y = ggml_add_id(ctx, y, bias, ids);
#else
    if (bias) return NULL;
#endif
    return shares ? ggml_mul(ctx, y, shares) : y;
}

GPU_FAMILY(gated, "SILU+MUL GELU+MUL SIGMOID+MUL", 6) {
    Tensor x = any_input("x", DENSE, GGML_TYPE_F32, 8200), other = input("other", DENSE, GGML_TYPE_F32, x->ne[0], x->ne[1], x->ne[2], x->ne[3]);
    return ggml_mul(ctx, (is(op, "SILU+MUL") ? ggml_silu : is(op, "GELU+MUL") ? ggml_gelu : ggml_sigmoid)(ctx, x), other);
}

// The shares of the chosen experts, in order. Unlike their numbers, these hardly move when rounding breaks a tie.
GPU_FAMILY(router, "SOFT_MAX+ARGSORT+GET_ROWS SOFT_MAX+ARGSORT+GET_ROWS+SUM_ROWS+DIV ARGSORT+GET_ROWS+SOFT_MAX", 6) {
#ifdef HAS_ggml_argsort_top_k
    int64_t experts = size("experts", 2, 520), used = size("used", 1, experts < 10 ? experts : 10), tokens = token_count();
    bool is_late = *op == 'A';
    Tensor scores = between(dense("scores", experts, tokens, 1), -4, 4);
    if (!is_late) scores = ggml_soft_max(ctx, scores);
    Tensor shares = ggml_get_rows(ctx, ggml_reshape_3d(ctx, scores, 1, experts, tokens), ggml_argsort_top_k(ctx, scores, used));
    if (!is_late && !strstr(op, "DIV")) return shares;
    shares = ggml_reshape_2d(ctx, shares, used, tokens);
    shares = is_late ? ggml_soft_max(ctx, shares) : ggml_div(ctx, shares, ggml_clamp(ctx, ggml_sum_rows(ctx, shares), 1.0f / 16384, INFINITY));
    return ggml_reshape_3d(ctx, shares, 1, used, tokens);
#endif
    return NULL;
}
