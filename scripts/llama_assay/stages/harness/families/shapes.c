// Operations that only move values: joining, repeating, padding, rolling and cutting.
#include "family.h"

#define WIDEST 2100

FAMILY(join, "CONCAT", 10) {
    enum ggml_type kind = type("type", "f32 f32 f32 f16 i32");
    Tensor a = any_input("a", STRIDED, kind, WIDEST);
    int along = real("along", "0 1 2 3");
    int64_t ne[4] = {a->ne[0], a->ne[1], a->ne[2], a->ne[3]};
    ne[along] = size("more", 1, along < 2 ? 300 : 5);
    return ggml_concat(ctx, a, input("b", STRIDED, kind, ne[0], ne[1], ne[2], ne[3]), along);
}

FAMILY(repeat, "REPEAT REPEAT_BACK", 6) {
    enum ggml_type kind = is(op, "REPEAT") ? type("type", "f32 f32 f16 i32") : GGML_TYPE_F32;
    int64_t ne[] = {size("width", 1, WIDEST), 0, 0, 0}, times[4];
    ne[1] = size("rows", 1, 100), ne[2] = few("planes", 1, 5), ne[3] = few("batches", 1, 3);
    times[0] = few("repeat0", 1, 20), times[1] = few("repeat1", 1, 20), times[2] = few("repeat2", 1, 4), times[3] = few("repeat3", 1, 3);
    bool back = !is(op, "REPEAT");
    int64_t large[] = {ne[0] * times[0], ne[1] * times[1], ne[2] * times[2], ne[3] * times[3]}, *from = back ? large : ne;
    Tensor x = input("x", ROWS, kind, from[0], from[1], from[2], from[3]);
    return (back ? ggml_repeat_back : ggml_repeat)(ctx, x, ggml_new_tensor(ctx, kind, 4, back ? ne : large));
}

FAMILY(pad, "PAD", 8) {
    Tensor x = any_input("x", ROWS, GGML_TYPE_F32, WIDEST);
    int before[4], after[4];
    const char *names[] = {"before0", "before1", "before2", "before3", "after0", "after1", "after2", "after3"};
    for (int n = 0; n < 4; n++) after[n] = few(names[4 + n], 0, n < 2 ? 40 : 3);
#ifdef HAS_ggml_pad_ext_circular
    for (int n = 0; n < 4; n++) before[n] = few(names[n], 0, n < 2 ? 40 : 3);
    bool circular = flag("circular", 35);
    for (int n = 0; n < 4 && circular; n++) before[n] %= x->ne[n] + 1, after[n] %= x->ne[n] + 1;
    return (circular ? ggml_pad_ext_circular : ggml_pad_ext)(ctx, x, before[0], after[0], before[1], after[1], before[2], after[2], before[3], after[3]);
#endif
    return ggml_pad(ctx, x, after[0], after[1], after[2], after[3]);
}

#ifdef HAS_ggml_pad_reflect_1d
FAMILY(reflect, "PAD_REFLECT_1D", 4) {
    Tensor x = any_input("x", DENSE, GGML_TYPE_F32, WIDEST);
    int before = size("before", 0, x->ne[0] - 1);
    return ggml_pad_reflect_1d(ctx, x, before, size("after", 0, x->ne[0] - 1));
}
#endif

#ifdef HAS_ggml_roll
FAMILY(roll, "ROLL", 5) {
    Tensor x = any_input("x", ROWS, GGML_TYPE_F32, WIDEST);
    int by[4];
    const char *names[] = {"shift0", "shift1", "shift2", "shift3", "back0", "back1", "back2", "back3"};
    for (int n = 0; n < 4; n++) by[n] = size(names[n], 0, x->ne[n] - 1), by[n] *= flag(names[4 + n], 50) ? -1 : 1;
    return ggml_roll(ctx, x, by[0], by[1], by[2], by[3]);
}
#endif

#ifdef HAS_ggml_tri
FAMILY(squares, "TRI DIAG FILL", 4) {
    int64_t width = size("width", 1, 300), planes = few("planes", 1, 5), batches = few("batches", 1, 3);
    Tensor x = input("x", DENSE, GGML_TYPE_F32, width, is(op, "DIAG") ? 1 : is(op, "TRI") ? width : size("rows", 1, 300), planes, batches);
    if (is(op, "TRI")) return ggml_tri(ctx, x, real("triangle", "0 1 2 3"));
    return is(op, "DIAG") ? ggml_diag(ctx, x) : ggml_fill(ctx, x, real("with", "1 0 -inf"));
}
#endif
