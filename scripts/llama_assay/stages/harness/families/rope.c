// Rotary positions, in each mode, with YaRN and with frequency factors.
#include "family.h"

FAMILY(rope, "ROPE", 40) {
    const char *name = word("mode", "normal normal neox neox multi interleaved vision");
    int mode = is(name, "normal") ? 0 : is(name, "neox") ? 2 : is(name, "multi") ? 8 : is(name, "vision") ? 24 : 40;
    int64_t width = blocks("width", mode == 24 ? 4 : 2, 580), heads = size("heads", 1, 70), tokens = size("tokens", 1, 600);
    int64_t turned = mode == 24 ? width / 2 : flag("partial", 40) ? blocks("turned", 2, width) : width;
    enum ggml_type kind = type("type", "f32 f32 f16");
    Tensor x = input("x", ROWS, kind, width, heads, tokens, few("batches", 1, 3));
    Tensor positions = indices(input("positions", PLAIN, GGML_TYPE_I32, tokens * (mode & 8 ? 4 : 1), 1, 1, 1), size("context", 1, 300000));
    // ggml reads a factor for each pair, also for those that it does not turn.
    Tensor factors = flag("has_factors", 30) ? between(input("factors", PLAIN, GGML_TYPE_F32, width / 2, 1, 1, 1), 1, 8) : NULL;
    float base = real("base", "10000 10000 500000 1000000"), scale = real("scale", "1 1 0.25 0.03125");
    float yarn = real("yarn", "0 0 1 0.6"), attention = real("attention", "1 1 1.3");
    int original = real("original", "4096 32768 512");
    costs(30.0 * width * tokens);
    Tensor y = NULL;
    if (mode < 8) {
        y = (flag("in_place", 20) ? ggml_rope_ext_inplace : ggml_rope_ext)(ctx, x, positions, factors, turned, mode, original, base, scale, yarn, attention, 32, 1);
    } else {
#ifndef HAS_GGML_ROPE_TYPE_IMROPE
        if (mode == 40) return NULL;
#endif
#ifdef HAS_ggml_rope_multi
        int pairs = turned / 2, second = size("second", 0, pairs / 2), third = mode == 24 ? 0 : size("third", 0, pairs / 3);
        int fourth = mode == 24 ? 0 : few("fourth", 0, pairs / 7), sections[] = {pairs - second - third - fourth, second, third, fourth};
        y = ggml_rope_multi(ctx, x, positions, factors, turned, sections, mode, original, base, scale, yarn, attention, 32, 1);
#endif
    }
#ifdef HAS_ggml_rope_set_offset
    if (y && mode != 24) ggml_rope_set_offset(y, 2 * few("skipped_pairs", 0, (width - turned) / 2));
#endif
#ifdef HAS_ggml_rope_set_truncate
    if (y && yarn) ggml_rope_set_truncate(y, !flag("untruncated", 30));
#endif
    return y;
}
