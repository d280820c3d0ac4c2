// Sums and orders along rows.
#include "family.h"

#define WIDEST 16400

FAMILY(sums, "SUM SUM_ROWS MEAN CUMSUM", 6) {
    Tensor x = scaled(any_input("x", ROWS, is(op, "SUM") ? type("type", FLOATS) : GGML_TYPE_F32, WIDEST), MODEST_MAGNITUDE);
    if (!is(op, "CUMSUM")) return (is(op, "SUM") ? ggml_sum : is(op, "MEAN") ? ggml_mean : ggml_sum_rows)(ctx, x);
#ifdef HAS_ggml_cumsum
    return ggml_cumsum(ctx, x);
#endif
    return NULL;
}

FAMILY(orders, "ARGSORT TOP_K", 8) {
    Tensor x = scaled(flag("vocabulary", 15) ? input("x", PADDED, GGML_TYPE_F32, logit_count(), few("rows", 1, 4), 1, 1) : any_input("x", PADDED, GGML_TYPE_F32, WIDEST), ANY_MAGNITUDE);
    costs(is(op, "ARGSORT") ? 150.0 * ggml_nelements(x) : 50.0 * ggml_nelements(x));
    if (is(op, "TOP_K")) return ggml_top_k(ctx, x, size("k", 1, x->ne[0]));
    return ggml_argsort(ctx, x, flag("descending", 50) ? GGML_SORT_ORDER_DESC : GGML_SORT_ORDER_ASC);
}

FAMILY(largest, "ARGMAX", 5) {
    int64_t width = flag("vocabulary", 15) ? logit_count() : size("width", 1, WIDEST);
    return ggml_argmax(ctx, scaled(input("x", PADDED, GGML_TYPE_F32, width, size("rows", 1, 600), 1, 1), ANY_MAGNITUDE));
}
