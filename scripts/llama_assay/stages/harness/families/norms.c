// Norms, alone and as models follow them with a weight and a bias.
#include "family.h"

#define EPSILON "1e-6 1e-5 1e-12 0 0.1"

// Each of its dimensions is that of `x`, or is repeated to fit.
static Tensor beside(const char *name, Tensor x) {
    int64_t ne1 = flag("own_rows", 35) ? x->ne[1] : flag("half_the_rows", 20) && x->ne[1] % 2 == 0 ? x->ne[1] / 2 : 1;
    int64_t ne2 = flag("own_planes", 35) ? x->ne[2] : 1, ne3 = flag("own_batches", 35) ? x->ne[3] : 1;
    return input(name, ROWS, GGML_TYPE_F32, flag("one_column", 5) ? 1 : x->ne[0], ne1, ne2, ne3);
}

FAMILY(norms, "RMS_NORM NORM L2_NORM RMS_NORM+MUL RMS_NORM+MUL+ADD ADD+RMS_NORM+MUL NORM+MUL+ADD", 12) {
    Tensor x = scaled(any_input("x", strstr(op, "RMS") ? ROWS : STRIDED, GGML_TYPE_F32, 16400), ANY_MAGNITUDE);
    Tensor weight = strstr(op, "MUL") ? beside("weight", x) : NULL, added = strstr(op, "ADD") ? beside("added", x) : NULL;
    float epsilon = real("epsilon", EPSILON);
    if (*op == 'A') x = ggml_add(ctx, x, added);
    if (!weight && *op != 'L' && flag("in_place", 15)) return *op == 'R' ? ggml_rms_norm_inplace(ctx, x, epsilon) : ggml_norm_inplace(ctx, x, epsilon);
    Tensor y = NULL;
    if (strstr(op, "RMS")) y = ggml_rms_norm(ctx, x, epsilon);
    else if (*op == 'N') y = ggml_norm(ctx, x, epsilon);
#ifdef HAS_ggml_l2_norm
    else y = ggml_l2_norm(ctx, x, epsilon);
#endif
    if (weight) y = flag("weight_first", 30) && ggml_are_same_shape(weight, y) ? ggml_mul(ctx, weight, y) : ggml_mul(ctx, y, weight);
    return added && *op != 'A' ? ggml_add(ctx, y, added) : y;
}

FAMILY(groups, "GROUP_NORM", 10) {
    int64_t width = size("width", 1, 300), rows = size("rows", 1, 70), channels = size("channels", 1, 70);
    Tensor x = scaled(input("x", ROWS, GGML_TYPE_F32, width, rows, channels, few("batches", 1, 4)), MODEST_MAGNITUDE);
    int64_t groups = size("groups", 1, channels);
    return ggml_group_norm(ctx, x, groups, real("epsilon", "1e-6 1e-5 0.1"));
}
