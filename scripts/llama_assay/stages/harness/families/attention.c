// Softmax and flash attention: every head size, with masks, ALiBi, a cap, sinks and quantized caches.
#include "family.h"

#ifndef GGML_KQ_MASK_PAD
#define GGML_KQ_MASK_PAD 1
#endif

#define CACHES "f16 f16 f16 f16 f32 f32 bf16 q8_0 q8_0 q4_0 q4_1 q5_0 q5_1 iq4_nl"

static Tensor mask_for(enum ggml_type kind, int64_t keys, int64_t tokens, int64_t heads, int64_t sequences, bool closed_rows) {
    int64_t ne2 = 1, ne3 = 1;
#ifdef BROADCASTS_MASKS
    ne2 = flag("mask_for_each_head", 25) ? heads : flag("two_masks", 15) && heads % 2 == 0 ? 2 : 1;
    ne3 = flag("mask_for_each_sequence", 70) ? sequences : 1;
#endif
    int64_t rows = GGML_PAD(tokens, GGML_KQ_MASK_PAD) + few("spare_mask_rows", 0, 3);
    return mask(input("mask", DENSE, kind, keys, rows, ne2, ne3), closed_rows);
}

static Tensor sinks_for(int64_t heads) { return between(input("sinks", PLAIN, GGML_TYPE_F32, heads, 1, 1, 1), -4, real("highest_sink", "4 10 120")); }

FAMILY(softmax, "SOFT_MAX", 30) {
    int64_t width = flag("vocabulary", 15) ? logit_count() : size("width", 1, 16400), tokens = size("tokens", 1, 300), heads = size("heads", 1, 40), sequences = few("sequences", 1, 4);
    Tensor x = scaled(input("x", DENSE, GGML_TYPE_F32, width, tokens, heads, sequences), "0 0 0 2 4 7 -10"), masked = NULL;
    if (flag("masked", 70)) masked = mask_for(type("mask_type", "f32 f16"), width, tokens, heads, sequences, false);
    float scale = real("scale", "1 0.125 0.0883883");
    Tensor y = ggml_soft_max_ext(ctx, x, masked, scale, masked ? real("alibi", "0 0 8") : 0);
#ifdef HAS_ggml_soft_max_add_sinks
    if (flag("has_sinks", 30)) ggml_soft_max_add_sinks(y, sinks_for(heads));
#endif
    return y;
}

static int64_t head_size(const char *name, const char *odd_name, enum ggml_type kind) {
    int64_t step = ggml_blck_size(kind);
    if (flag("odd_heads", 35)) return blocks(odd_name, step > 1 ? step : 4, 320);
    return GGML_PAD((int64_t) real(name, "32 40 48 64 64 64 72 80 96 112 128 128 192 256 512 576"), step);
}

FAMILY(attention, "FLASH_ATTN_EXT", 90) {
    enum ggml_type k_type = type("type", CACHES), v_type = flag("mixed_caches", 15) ? type("v_type", CACHES) : k_type;
    int64_t width = head_size("head", "odd_head", k_type), v_width = width;
    if (flag("other_v_head", 25) || width % ggml_blck_size(v_type)) v_width = head_size("v_head", "odd_v_head", v_type);
    // Back ends have kernels of their own for a prompt, and for one token against a long cache.
    const char *phase = word("phase", "any any any decode decode prompt");
    int64_t keys = size("keys", is(phase, "decode") ? 512 : 1, 8200);
    int64_t tokens = is(phase, "decode") ? 1 : size("tokens", is(phase, "prompt") ? 64 : 1, 300);
    int64_t kv_heads = few("kv_heads", 1, 6), heads = kv_heads * few("shared_heads", 1, 12), sequences = flag("several", 35) ? size("sequences", 2, 3) : 1;
    bool picked = false, closed_rows = false;
#ifdef HAS_ggml_flash_attn_ext_rows
    picked = flag("picked_rows", 15);
#endif
#ifdef BROADCASTS_MASKS
    closed_rows = flag("closed_rows", 15);
#endif
    costs((double) keys * tokens * heads * sequences * (width + v_width + 100));
    int64_t cells = picked ? keys + few("spare_cells", 0, 100) : keys, caches = picked ? 1 : sequences;
    Tensor k = input("k", ROWS, k_type, width, cells, kv_heads, caches), v = input("v", ROWS, v_type, v_width, cells, kv_heads, caches);
    Tensor q = lossless_for(scaled(input("q", ROWS, GGML_TYPE_F32, width, tokens, heads, sequences), "0 0 2 3 5 -4"), k_type), masked = NULL, y;
    if (picked) masked = mask(input("mask", DENSE, GGML_TYPE_F16, keys, tokens, 1, sequences), closed_rows);
    else if (flag("masked", 80)) masked = mask_for(GGML_TYPE_F16, keys, tokens, heads, sequences, closed_rows);
    float scale = 1 / sqrtf(width), alibi = masked ? real("alibi", "0 0 0 8") : 0, cap = real("cap", "0 0 0 0 2 50");
    y = picked ? NULL : ggml_flash_attn_ext(ctx, q, k, v, masked, scale, alibi, cap);
#ifdef HAS_ggml_flash_attn_ext_rows
    if (picked) y = ggml_flash_attn_ext_rows(ctx, q, k, v, masked, distinct_indices(input("cells", PLAIN, GGML_TYPE_I32, keys, sequences, 1, 1), cells, false), scale, alibi, cap);
#endif
#ifdef HAS_ggml_flash_attn_ext_add_sinks
    if (flag("has_sinks", 40)) ggml_flash_attn_ext_add_sinks(y, sinks_for(heads));
#endif
    return y;
}
