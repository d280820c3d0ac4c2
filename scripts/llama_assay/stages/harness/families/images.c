// What vision and audio models use: convolutions, pooling and resizing.
#include "family.h"

typedef struct { int taps, stride, padding, dilation; int64_t length; } Axis;

// Back ends cut a large image into parts that fit a work buffer.
static bool is_large(void) { return flag("large", 25); }

static Axis axis(bool is_first, bool dilated) {
    Axis found = {.taps = size(is_first ? "taps0" : "taps1", is_large() ? 3 : 1, 7)};
    found.stride = few(is_first ? "stride0" : "stride1", 1, 4), found.padding = few(is_first ? "padding0" : "padding1", 0, dilated ? 4 : found.taps / 2);
    found.dilation = dilated ? few(is_first ? "dilation0" : "dilation1", 1, 3) : 1;
    found.length = found.dilation * (found.taps - 1) + size(is_first ? "width" : "height", is_large() ? 100 : 1, 300);
    return found;
}

static int64_t places(Axis a) { return a.stride ? (a.length + 2 * a.padding - a.dilation * (a.taps - 1) - 1) / a.stride + 1 : 1; }

FAMILY(convolutions, "IM2COL CONV_2D CONV_2D_DW", 8) {
    bool is_flat = is(op, "IM2COL") && flag("one_dimension", 35), by_depth = is(op, "CONV_2D_DW");
    Axis x = axis(true, true), y = is_flat ? (Axis) {1, 0, 0, 0, 1} : axis(false, true);
    int64_t channels = size("channels", is_large() ? 24 : 1, 70), outputs = is(op, "CONV_2D") ? size("outputs", 1, 70) : 1, batches = few("batches", 1, 3);
    enum ggml_type kind = by_depth ? GGML_TYPE_F32 : type("type", "f32 f16");
    costs((10.0 + outputs) * x.taps * y.taps * places(x) * places(y) * channels * batches);
    if (is_flat) {
        Tensor signal = input("x", ROWS, GGML_TYPE_F32, x.length, channels, batches, 1), kernel = input("kernel", PLAIN, kind, x.taps, channels, 1, 1);
        return ggml_im2col(ctx, kernel, signal, x.stride, 0, x.padding, 0, x.dilation, 0, false, kind);
    }
    Tensor kernel = input("kernel", PLAIN, kind, x.taps, y.taps, by_depth ? 1 : channels, by_depth ? channels : outputs);
    Tensor image = lossless_for(input("x", by_depth ? DENSE : is(op, "IM2COL") ? DENSE " spaced" : STRIDED, GGML_TYPE_F32, x.length, y.length, channels, batches), kind);
    if (is(op, "IM2COL")) return ggml_im2col(ctx, kernel, image, x.stride, y.stride, x.padding, y.padding, x.dilation, y.dilation, true, kind);
#ifdef HAS_ggml_conv_2d_direct
    return (by_depth ? ggml_conv_2d_dw_direct : ggml_conv_2d_direct)(ctx, kernel, image, x.stride, y.stride, x.padding, y.padding, x.dilation, y.dilation);
#endif
    return NULL;
}

FAMILY(transposed, "CONV_TRANSPOSE_1D CONV_TRANSPOSE_2D", 6) {
    bool is_flat = is(op, "CONV_TRANSPOSE_1D");
    int64_t taps = size("taps0", 1, 9), width = size("width", 1, 200), channels = size("channels", 1, 70), outputs = size("outputs", 1, 40), stride = few("stride", 1, 5);
    int64_t taps1 = is_flat ? 1 : size("taps1", 1, 5), height = is_flat ? 1 : size("height", 1, 40);
    enum ggml_type kind = is_flat ? type("type", "f32 f16") : GGML_TYPE_F16;
    costs((40.0 + channels) * taps * taps1 * width * height * outputs);
    Tensor kernel = is_flat ? input("kernel", PLAIN, kind, taps, outputs, channels, 1) : input("kernel", PLAIN, kind, taps, taps1, outputs, channels);
    Tensor x = lossless_for(is_flat ? input("x", PADDED, GGML_TYPE_F32, width, channels, 1, 1) : input("x", PADDED, GGML_TYPE_F32, width, height, channels, 1), kind);
    return is_flat ? ggml_conv_transpose_1d(ctx, kernel, x, stride, 0, 1) : ggml_conv_transpose_2d_p0(ctx, kernel, x, stride);
}

FAMILY(pooling, "POOL_1D POOL_2D", 6) {
    Axis x = axis(true, false), y = axis(false, false);
    int64_t channels = size("channels", 1, 20);
    Tensor image = input("x", PADDED, GGML_TYPE_F32, x.length, y.length, channels, few("batches", 1, 3));
    enum ggml_op_pool how = flag("average", 50) ? GGML_OP_POOL_AVG : GGML_OP_POOL_MAX;
    costs(10.0 * ggml_nelements(image) * x.taps * y.taps);
    if (is(op, "POOL_1D")) return ggml_pool_1d(ctx, image, how, x.taps, x.stride, x.padding);
    return ggml_pool_2d(ctx, image, how, x.taps, y.taps, x.stride, y.stride, x.padding, y.padding);
}

#ifdef HAS_GGML_SCALE_FLAG_ANTIALIAS
FAMILY(resizing, "UPSCALE", 10) {
    Tensor x = any_input("x", STRIDED, GGML_TYPE_F32, 130);
    const char *how = word("mode", "nearest bilinear bicubic");
    uint32_t mode = is(how, "nearest") ? GGML_SCALE_MODE_NEAREST : is(how, "bilinear") ? GGML_SCALE_MODE_BILINEAR : GGML_SCALE_MODE_BICUBIC;
    if (mode == GGML_SCALE_MODE_BILINEAR && flag("antialias", 30)) mode |= GGML_SCALE_FLAG_ANTIALIAS;
    else if (mode != GGML_SCALE_MODE_NEAREST && flag("align_corners", 40)) mode |= GGML_SCALE_FLAG_ALIGN_CORNERS;
    int64_t width = size("new_width", 1, 200), rows = size("new_rows", 1, 130);
    costs(100.0 * (width * rows * x->ne[2] * x->ne[3] + ggml_nelements(x)));
    return ggml_interpolate(ctx, x, width, rows, x->ne[2], x->ne[3], mode);
}
#endif

FAMILY(timesteps, "TIMESTEP_EMBEDDING", 4) {
    Tensor steps = between(input("steps", PLAIN, GGML_TYPE_F32, size("count", 1, 40), 1, 1, 1), 0, 30);
    return ggml_timestep_embedding(ctx, steps, size("width", 2, 1300), 10000);
}
