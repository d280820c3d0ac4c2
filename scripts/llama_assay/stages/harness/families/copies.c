// Copies and conversions, which is also where values are quantized, and rows that are taken or stored.
#include "family.h"

#define WIDEST 8200

FAMILY(convert, "CPY", 70) {
    const char *way = lasting_word("way", "floats floats quantize quantize dequantize integers same");
    enum ggml_type from = GGML_TYPE_F32, to = GGML_TYPE_F32;
    if (is(way, "floats")) from = type("type", FLOATS), to = type("to", FLOATS);
    if (is(way, "quantize")) to = type("to", EVERY_TYPE), from = type("type", "f32 f32 f32 f16 bf16");
    if (is(way, "dequantize")) from = type("type", EVERY_TYPE);
    if (is(way, "integers")) from = type("type", "f32 i32"), to = from == GGML_TYPE_F32 ? GGML_TYPE_I32 : GGML_TYPE_F32;
    if (is(way, "same")) from = to = type("type", "f32 f16 i32 q4_0 q8_0 q4_K");
    int64_t step = ggml_blck_size(from) > ggml_blck_size(to) ? ggml_blck_size(from) : ggml_blck_size(to);
    int64_t width = blocks("width", step, WIDEST), rows = size("rows", 1, 300), planes = few("planes", 1, 9), batches = few("batches", 1, 4);
    costs(ggml_is_quantized(to) && step > 32 ? 400.0 * width * rows * planes * batches : 0);
    Tensor x = scaled(input("x", step > 1 ? ROWS : STRIDED, from, width, rows, planes, batches), is(way, "integers") ? "3 9" : ANY_MAGNITUDE);
    const char *layouts = ggml_is_quantized(to) && from != to ? DENSE : step > 1 ? ROWS : STRIDED;
    if (flag("reshaped", 20)) return ggml_cpy(ctx, x, input("into", layouts, to, width * planes, batches, rows, 1));
    return ggml_cpy(ctx, x, input("into", layouts, to, width, rows, planes, batches));
}

FAMILY(gather, "CONT DUP", 10) {
    return (is(op, "CONT") ? ggml_cont : ggml_dup)(ctx, any_input("x", STRIDED " transposed permuted", type("type", FLOATS " i32 i16 q4_0"), WIDEST));
}

FAMILY(take, "GET_ROWS", 50) {
    Tensor x = maybe_distant(any_input("x", ROWS, flag("integers", 4) ? GGML_TYPE_I32 : type("type", EVERY_TYPE), WIDEST), 1);
    return ggml_get_rows(ctx, x, indices(input("ids", STRIDED, GGML_TYPE_I32, size("taken", 1, 600), x->ne[2], x->ne[3], 1), x->ne[1]));
}

#ifdef HAS_ggml_set_rows
FAMILY(store, "SET_ROWS", 50) {
    Tensor into = any_input("into", ROWS, flag("any_type", 50) ? type("type", EVERY_TYPE) : type("cache_type", "f16 f16 f32 bf16 q8_0 q4_0"), WIDEST);
    maybe_distant(into, 1);
    int64_t stored = size("stored", 1, into->ne[1]);
    costs(ggml_blck_size(into->type) > 32 ? 400.0 * ggml_nelements(into) / into->ne[1] * stored : 0);
    enum ggml_type from = GGML_TYPE_F32, index = GGML_TYPE_I64;
#ifdef STORES_HALVES
    from = type("from", "f32 f32 f32 f16 bf16"), index = type("index_type", "i64 i32");
#endif
    Tensor x = scaled(input("x", ROWS, from, into->ne[0], stored, into->ne[2], into->ne[3]), ANY_MAGNITUDE);
    int64_t ne1 = flag("ids_for_each_plane", 50) ? into->ne[2] : 1, ne2 = flag("ids_for_each_batch", 50) ? into->ne[3] : 1;
    return ggml_set_rows(ctx, into, x, distinct_indices(input("ids", ROWS, index, stored, ne1, ne2, 1), into->ne[1], false));
}
#endif
