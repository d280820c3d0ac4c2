// Sums and products of two tensors, of which the second may be repeated to fit.
#include "family.h"

FAMILY(binary, "ADD SUB MUL DIV", 12) {
    enum ggml_type kind = type("type", *op == 'A' ? FLOATS " q4_0 q8_0" : FLOATS);
    bool quantized = ggml_is_quantized(kind);
    enum ggml_type other = quantized || flag("f32_second", 40) ? GGML_TYPE_F32 : kind;
    Tensor b = any_input("b", quantized ? PADDED : STRIDED, other, 8200);
    int64_t ne[4];
    const char *names[] = {"repeat0", "repeat1", "repeat2", "repeat3"};
    for (int n = 0; n < 4; n++) ne[n] = b->ne[n] * (quantized || (!n && b->nb[0] != ggml_type_size(other)) ? 1 : few(names[n], 1, n < 2 ? 40 : 3));
    if (ne[0] % ggml_blck_size(kind)) return NULL;
    Tensor a = scaled(input("a", quantized ? PADDED : ROWS, kind, ne[0], ne[1], ne[2], ne[3]), ANY_MAGNITUDE);
    if (!quantized && flag("in_place", 20)) return (*op == 'A' ? ggml_add_inplace : *op == 'S' ? ggml_sub_inplace : *op == 'M' ? ggml_mul_inplace : ggml_div_inplace)(ctx, a, b);
    return (*op == 'A' ? ggml_add : *op == 'S' ? ggml_sub : *op == 'M' ? ggml_mul : ggml_div)(ctx, a, b);
}

#ifdef HAS_ggml_add_id
FAMILY(by_expert, "ADD_ID", 6) {
    int64_t width = size("width", 1, 4100), experts = size("experts", 1, 130), used = size("used", 1, experts), tokens = size("tokens", 1, 300);
    Tensor a = input("a", ROWS, GGML_TYPE_F32, width, used, tokens, 1), b = input("b", PADDED, GGML_TYPE_F32, width, experts, 1, 1);
    bool skipped = false;
#ifdef SKIPS_EXPERTS
    skipped = flag("skipped", 15);
#endif
    return ggml_add_id(ctx, a, b, distinct_indices(input("ids", PADDED, GGML_TYPE_I32, used, tokens, 1, 1), experts, skipped));
}
#endif

// Into a box within `a`.
FAMILY(into, "ACC SET", 6) {
    Tensor a = any_input("a", DENSE, GGML_TYPE_F32, 2100);
    int64_t ne[4], offset = 0;
    const char *starts[] = {"start0", "start1", "start2", "start3"}, *cuts[] = {"cut0", "cut1", "cut2", "cut3"};
    for (int n = 0; n < 4; n++) {
        int64_t start = few(starts[n], 0, a->ne[n] - 1);
        ne[n] = a->ne[n] - start - few(cuts[n], 0, a->ne[n] - start - 1), offset += start * a->nb[n];
    }
    Tensor b = input("b", ROWS, GGML_TYPE_F32, ne[0], ne[1], ne[2], ne[3]);
    if (flag("in_place", 40)) return (*op == 'A' ? ggml_acc_inplace : ggml_set_inplace)(ctx, a, b, a->nb[1], a->nb[2], a->nb[3], offset);
    return (*op == 'A' ? ggml_acc : ggml_set)(ctx, a, b, a->nb[1], a->nb[2], a->nb[3], offset);
}
