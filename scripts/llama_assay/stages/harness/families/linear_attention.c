// RWKV, gated linear attention and the gated delta net. Their decays keep the state from growing.
#include "family.h"

FAMILY(rwkv, "RWKV_WKV6 RWKV_WKV7 GATED_LINEAR_ATTN", 10) {
    int64_t width = flag("odd_heads", 40) && !is(op, "RWKV_WKV7") ? size("odd_head", 1, 130) : real("head", "64 64 64 128");
    int64_t heads = size("heads", 1, 40), sequences = few("sequences", 1, 4), tokens = sequences * size("tokens", 1, 130);
    costs(6.0 * width * width * heads * tokens);
#define OF_TOKENS(name) input(name, DENSE, GGML_TYPE_F32, width, heads, tokens, 1)
    Tensor k = OF_TOKENS("k"), v = OF_TOKENS("v"), r = OF_TOKENS("r"), decay = between(OF_TOKENS("decay"), 0.1, 0.95);
    Tensor state = input("state", DENSE, GGML_TYPE_F32, width * width * heads, sequences, 1, 1);
#ifdef HAS_ggml_rwkv_wkv7
    if (is(op, "RWKV_WKV7")) {
        Tensor a = between(OF_TOKENS("a"), -0.08, 0.08), b = between(OF_TOKENS("b"), -0.08, 0.08);
        return ggml_rwkv_wkv7(ctx, r, decay, k, v, a, b, state);
    }
#endif
#ifdef HAS_ggml_gated_linear_attn
    if (is(op, "GATED_LINEAR_ATTN")) return ggml_gated_linear_attn(ctx, k, v, r, decay, state, real("scale", "1 0.125"));
    if (is(op, "RWKV_WKV6")) return ggml_rwkv_wkv6(ctx, k, v, r, input("first", DENSE, GGML_TYPE_F32, width, heads, 1, 1), decay, state);
#endif
    return NULL;
}

#ifdef KEEPS_DELTA_STATES
FAMILY(delta_net, "GATED_DELTA_NET", 20) {
    int64_t width = size("head", 1, 130), k_heads = size("k_heads", 1, 16), heads = k_heads * few("shared_heads", 1, 4);
    int64_t tokens = size("tokens", 1, 200), sequences = few("sequences", 1, 4);
    costs(16.0 * width * width * heads * tokens * sequences);
    Tensor q = input("q", ROWS, GGML_TYPE_F32, width, k_heads, tokens, sequences);
    Tensor k = between(input("k", ROWS, GGML_TYPE_F32, width, k_heads, tokens, sequences), -1 / sqrtf(width), 1 / sqrtf(width));
    Tensor v = input("v", ROWS, GGML_TYPE_F32, width, heads, tokens, sequences);
    Tensor gate = input("gate", DENSE, GGML_TYPE_F32, flag("gate_for_each", 40) ? width : 1, heads, tokens, sequences);
    between(gate, real("lowest_gate", "-1 -0.05 -20"), 0);
    Tensor beta = between(input("beta", DENSE, GGML_TYPE_F32, 1, heads, tokens, sequences), 0, 1);
    Tensor state = input("state", DENSE, GGML_TYPE_F32, width, width, heads, sequences);
    // With more tokens than slots, ggml leaves open what the slots hold.
    return ggml_gated_delta_net(ctx, q, k, v, gate, beta, state, tokens <= 6 && flag("keeps_states", 50) ? tokens + few("spare_slots", 0, 2) : 1);
}
#endif

#ifdef HAS_ggml_solve_tri
FAMILY(solve, "SOLVE_TRI", 6) {
    int64_t rows = size("rows", 1, 130), columns = size("columns", 1, 130), planes = few("planes", 1, 5), batches = few("batches", 1, 3);
    costs(8.0 * rows * rows * columns * planes * batches);
    Tensor a = triangular(input("a", DENSE, GGML_TYPE_F32, rows, rows, planes, batches));
    return ggml_solve_tri(ctx, a, input("b", DENSE, GGML_TYPE_F32, columns, rows, planes, batches), true, true, false);
}
#endif
