// Functions of each element, and the gated ones.
#include "family.h"

#define WIDEST 16400

FAMILY(unary, "ABS SGN NEG STEP TANH ELU RELU SIGMOID GELU GELU_QUICK GELU_ERF SILU HARDSWISH HARDSIGMOID EXP EXPM1 SOFTPLUS FLOOR CEIL ROUND TRUNC", 4) {
    Tensor x = scaled(any_input("x", PADDED, type("type", "f32 f32 f16"), WIDEST), ANY_MAGNITUDE);
    for (int n = 0; n < GGML_UNARY_OP_COUNT; n++)
        if (is(ggml_unary_op_name(n), op)) return (flag("in_place", 15) ? ggml_unary_inplace : ggml_unary)(ctx, x, n);
    return NULL;
}

FAMILY(simple, "SQR SQRT LOG SIN COS", 4) {
    Tensor x = scaled(any_input("x", ROWS, type("type", FLOATS), WIDEST), ANY_MAGNITUDE);
    return (is(op, "SQR") ? ggml_sqr : is(op, "SQRT") ? ggml_sqrt : is(op, "LOG") ? ggml_log : is(op, "SIN") ? ggml_sin : ggml_cos)(ctx, x);
}

FAMILY(bounded, "CLAMP LEAKY_RELU", 5) {
    Tensor x = scaled(any_input("x", DENSE, type("type", "f32 f32 f16"), WIDEST), ANY_MAGNITUDE);
    if (is(op, "LEAKY_RELU")) return ggml_leaky_relu(ctx, x, real("slope", "0.1 0.01 2 -0.5"), false);
    float low = real("low", "-0.5 0 -inf -7");
    return ggml_clamp(ctx, x, low, real("high", "0.5 7 inf"));
}

FAMILY(scale, "SCALE", 8) {
    Tensor x = scaled(any_input("x", DENSE, GGML_TYPE_F32, WIDEST), ANY_MAGNITUDE);
    float factor = real("factor", "2 0.3 -1 1 0");
    bool in_place = flag("in_place", 25);
#ifdef HAS_ggml_scale_bias
    return (in_place ? ggml_scale_bias_inplace : ggml_scale_bias)(ctx, x, factor, real("bias", "0 1 -0.3"));
#endif
    return (in_place ? ggml_scale_inplace : ggml_scale)(ctx, x, factor);
}

#ifdef HAS_ggml_glu_split
FAMILY(gated, "SWIGLU GEGLU REGLU GEGLU_ERF GEGLU_QUICK SWIGLU_OAI SWIGLU_CLAMP", 8) {
    bool has_limit = !strncmp(op, "SWIGLU_", 7);
    enum ggml_type kind = has_limit ? GGML_TYPE_F32 : type("type", "f32 f32 f16");
    const char *gate = word("gate", has_limit ? "apart" : "apart apart first second");
    int64_t width = size("width", 1, WIDEST), rows = size("rows", 1, 600), planes = few("planes", 1, 9), batches = few("batches", 1, 4);
    Tensor x = scaled(input("x", PADDED, kind, is(gate, "apart") ? width : 2 * width, rows, planes, batches), ANY_MAGNITUDE);
    Tensor other = is(gate, "apart") ? scaled(input("other", PADDED, kind, width, rows, planes, batches), ANY_MAGNITUDE) : NULL;
#ifdef HAS_ggml_swiglu_oai
    if (is(op, "SWIGLU_OAI")) return ggml_swiglu_oai(ctx, x, other, 1.702f, real("limit", "7 0.5"));
#endif
#ifdef HAS_ggml_swiglu_clamp
    if (is(op, "SWIGLU_CLAMP")) return ggml_swiglu_clamp(ctx, x, other, real("limit", "7 0.5"));
#endif
    for (int n = 0; n < GGML_GLU_OP_COUNT && !has_limit; n++)
        if (is(ggml_glu_op_name(n), op)) return other ? ggml_glu_split(ctx, x, other, n) : ggml_glu(ctx, x, n, is(gate, "second"));
    return NULL;
}
#endif
