// The values of inputs. They depend on the seed and on an element's place, and not on the layout.
// No conversion here is ggml's, or a change to one would give the two builds other inputs.
#include "harness.h"

static uint32_t bits_of(float value) { union { float f; uint32_t u; } both = {value}; return both.u; }
static float float_of(uint32_t bits) { union { uint32_t u; float f; } both = {bits}; return both.f; }

// Towards zero.
static uint16_t to_half(float value) {
    uint16_t sign = bits_of(value) >> 16 & 0x8000;
    float size = fabsf(value);
    if (!(size <= 65504)) return sign | (isinf(size) ? 0x7c00 : 0x7bff);
    return sign | (size < 0x1p-14f ? (uint16_t) (size * 0x1p24f) : (bits_of(size) >> 13) - (112 << 10));
}

static float from_half(uint16_t half) {
    uint32_t rest = half & 0x7fff;
    if (half == 0xffff) return float_of(0xffffffff);
    float size = rest < 0x400 ? rest * 0x1p-24f : float_of((rest << 13) + (rest < 0x7c00 ? 112u << 23 : 224u << 23));
    return half >> 15 ? -size : size;
}

static float from_brain(uint16_t brain) { return float_of(brain == 0xffff ? 0xffffffff : (uint32_t) brain << 16); }

void fill_pattern(Tensor node, int64_t row, Chance *chance, float *values) {
    const Input *own = input_of(node);
    const char *kind = own->pattern;
    int64_t count = node->ne[0];
    for (int64_t n = 0; n < count; n++) values[n] = signed_unit(chance);
    float first = values[0];
    if (is(kind, "sparse")) {
        for (int64_t n = 0, run, all = !below(chance, 6); n < count; n += run) {
            run = 1 + below(chance, below(chance, 2) ? 4 : 600), run = run < count - n ? run : count - n;
            if (all || below(chance, 2)) memset(values + n, 0, run * sizeof *values);
        }
    } else if (is(kind, "outliers")) {
        for (int64_t n = 0; n <= count / 64; n++) values[below(chance, count)] = 100 * signed_unit(chance);
    } else if (is(kind, "shifted")) {
        for (int64_t n = 0; n < count; n++) values[n] = values[n] / 16 + 50 * first;
    } else if (is(kind, "positive") || is(kind, "negative")) {
        for (int64_t n = 0; n < count; n++) values[n] = copysignf(values[n], *kind == 'p' ? 1 : -1);
    } else if (is(kind, "constant")) {
        for (int64_t n = 0; n < count; n++) values[n] = first;
    } else if (is(kind, "halves")) {
        for (int64_t n = 0; n < count; n++) values[n] = (int) (values[n] * 8) / 2.0f;
    } else if (is(kind, "wide")) {
        for (int64_t n = 0; n < count; n++) values[n] *= float_of((127 - 12 + below(chance, 19)) << 23);
    } else if (is(kind, "rows")) {
        for (int64_t n = 0, power = below(chance, 12) - 6; n < count; n++) values[n] *= float_of((127 + power) << 23);
    } else if (is(kind, "rising")) {
        for (int64_t n = 0; n < count; n++) values[n] = values[n] / 8 + 2.0f * (n + 1) / count * (row % node->ne[1] + 1) / node->ne[1];
    }
    for (int64_t n = 0; n < count; n++) values[n] *= own->high;
}

static void fill_between(Tensor node, int64_t row, Chance *chance, float *values) {
    const Input *own = input_of(node);
    for (int64_t n = 0; n < node->ne[0]; n++) values[n] = own->low + (own->high - own->low) * (signed_unit(chance) + 1) / 2;
}

static void fill_indices(Tensor node, int64_t row, Chance *chance, float *values) {
    int64_t bound = input_of(node)->bound;
    for (int64_t n = 0; n < node->ne[0]; n++) values[n] = below(chance, 8) ? below(chance, bound) : below(chance, 2) * (bound - 1);
}

// With constant values, all rows choose among the same few, as when a few experts get every token.
static void fill_distinct(Tensor node, int64_t row, Chance *chance, float *values) {
    const Input *own = input_of(node);
    int64_t bound = is(own->pattern, "constant") ? node->ne[0] : own->bound;
    int32_t *left = malloc(bound * sizeof *left);
    for (int64_t n = 0; n < bound; n++) left[n] = own->bound - 1 - n;
    for (int64_t n = 0; n < node->ne[0]; n++) {
        int64_t taken = below(chance, bound - n);
        values[n] = own->holes && !below(chance, 4) ? -1 : left[taken];
        left[taken] = left[bound - n - 1];
    }
    free(left);
}

static void fill_mask(Tensor node, int64_t row, Chance *chance, float *values) {
    const Input *own = input_of(node);
    const char *kind = own->pattern;
    int64_t count = node->ne[0], last = count - node->ne[1] + row % node->ne[1], tile = row % node->ne[1] / 64;
    bool causal = is(kind, "causal"), window = is(kind, "window"), tiles = is(kind, "tiles"), holes = is(kind, "holes"), biased = own->high;
    Chance shared = chance_for(given_number("seed") + row / node->ne[1] + 97 * tile, kind);
    int64_t reach = 1 + below(&shared, 1 + below(&shared, count)), tile_closed = 0;
    for (int64_t n = 0; n < count; n++) {
        if (n % 64 == 0) tile_closed = below(&shared, 2);
        bool closed = causal ? n > last : window ? n > last || n <= last - reach : tiles ? tile_closed : holes ? below(chance, 2) : is(kind, "start") && n >= reach;
        values[n] = closed ? -INFINITY : biased ? 2 * signed_unit(chance) - 1 : 0;
    }
    bool is_open = false;
    for (int64_t n = 0; n < count; n++) is_open |= isfinite(values[n]);
    if (!is_open && !own->holes) values[below(chance, count)] = 0;
    if (own->holes && !below(chance, 4))
        for (int64_t n = 0; n < count; n++) values[n] = -INFINITY;
}

static void fill_triangle(Tensor node, int64_t row, Chance *chance, float *values) {
    int64_t count = node->ne[0], diagonal = row % node->ne[1];
    for (int64_t n = 0; n < count; n++) values[n] = n > diagonal ? 0 : n < diagonal ? signed_unit(chance) / count : 2 + signed_unit(chance);
}

static Tensor filled(Tensor node, void (*fill)(Tensor, int64_t, Chance *, float *), float low, float high, int64_t bound, bool holes) {
    Input *own = input_of(node);
    own->fill = fill, own->low = low, own->high = high, own->bound = bound, own->holes = holes;
    return node;
}

Tensor scaled(Tensor node, const char *powers) { return filled(node, fill_pattern, 0, ldexpf(1, real("power", powers)), 0, false); }
Tensor between(Tensor node, float low, float high) { return filled(node, fill_between, low, high, 0, false); }
Tensor indices(Tensor node, int64_t bound) { return filled(node, fill_indices, 0, 0, bound, false); }
Tensor distinct_indices(Tensor node, int64_t bound, bool skipped) { return filled(node, fill_distinct, 0, 0, bound, skipped); }
Tensor triangular(Tensor node) { return filled(node, fill_triangle, 0, 0, 0, false); }
Tensor lossless_for(Tensor node, enum ggml_type other) { return input_of(node)->lossless_for = other, node; }

Tensor mask(Tensor node, bool closed_rows) {
    input_of(node)->pattern = word("closed", "nothing causal causal window window tiles holes start");
    return filled(node, fill_mask, 0, flag("biased", 50), 0, closed_rows);
}

// Whole multiples of a scale that F16 can hold, with 127 of them in each block of 32. So Q8_0, and
// with one scale for 256 also Q8_K, are exact, however a build rounds.
static void to_levels(float *values, int64_t count, int64_t group) {
    for (int64_t start = 0; start < count; start += group) {
        int64_t end = start + group < count ? start + group : count;
        float most = 0;
        for (int64_t n = start; n < end; n++) most = fabsf(values[n]) > most ? fabsf(values[n]) : most;
        float scale = from_half(to_half(most / 127));
        for (int64_t block = start; block < end; block += 32) {
            int64_t top = block;
            for (int64_t n = block; n < block + 32 && n < end; n++) {
                top = fabsf(values[n]) > fabsf(values[top]) ? n : top;
                values[n] = scale ? scale * (int) fmaxf(fminf(values[n] / scale, 127), -127) : 0;
            }
            values[top] = values[top] ? copysignf(127 * scale, values[top]) : 0;
        }
    }
}

static void make_lossless(enum ggml_type other, float *values, int64_t count) {
    if (ggml_is_quantized(other)) to_levels(values, count, ggml_blck_size(other) < 256 ? 32 : 256);
    for (int64_t n = 0; n < count && other == GGML_TYPE_F16; n++) values[n] = from_half(to_half(values[n]));
    for (int64_t n = 0; n < count && other == GGML_TYPE_BF16; n++) values[n] = from_brain(bits_of(values[n]) >> 16);
}

static void store(Tensor node, const float *values, char *row) {
#define EACH(type, value) for (int64_t n = 0; n < node->ne[0]; n++) *(type *) (row + n * node->nb[0]) = (value); return
    switch (node->type) {
        case GGML_TYPE_F32: EACH(float, values[n]);
        case GGML_TYPE_F16: EACH(uint16_t, to_half(values[n]));
        case GGML_TYPE_BF16: EACH(uint16_t, bits_of(values[n]) >> 16);
        case GGML_TYPE_I16: EACH(int16_t, (int32_t) values[n]);
        case GGML_TYPE_I32: EACH(int32_t, values[n]);
        case GGML_TYPE_I64: EACH(int64_t, values[n]);
        default: fail("this type cannot be written", ggml_type_name(node->type));
    }
#undef EACH
}

// By some 30 last bits. How far that moves a result tells how far rounding may.
static void nudge(Tensor node, char *first) {
    Chance chance = chance_for(given_number("@nudge"), node->name);
    for (int64_t row = 0; row < ggml_nrows(node); row++)
        for (int64_t n = 0; n < node->ne[0]; n++) *(float *) (first + row_offset(node, row) + n * node->nb[0]) *= 1 + 0x1p-18f * signed_unit(&chance);
}

void write_input(const Input *own, char *first) {
    Tensor node = own->node;
    for (size_t done = 0, all = ggml_nbytes(node); own->bytes && done < all; done += own->byte_count)
        memcpy(first + done, own->bytes, own->byte_count < all - done ? own->byte_count : all - done);
    Chance chance = chance_for(given_number("seed") + own->variant, node->name);
    float *values = malloc(node->ne[0] * sizeof *values);
    for (int64_t row = 0; !own->bytes && row < ggml_nrows(node); row++) {
        char *place = first + row_offset(node, row);
        if (!is_plain_number(node->type)) {
            fill_blocks(node->type, node->ne[0] / ggml_blck_size(node->type), is(own->pattern, "constant"), &chance, place, node->nb[0]);
        } else {
            own->fill(node, row, &chance, values);
            make_lossless(own->lossless_for, values, node->ne[0]);
            store(node, values, place);
        }
    }
    free(values);
    if (given("@nudge") && node->type == GGML_TYPE_F32) nudge(node, first);
}

void row_to_floats(Tensor tensor, const char *row, float *values) {
#define EACH(type, convert) for (int64_t n = 0; n < tensor->ne[0]; n++) values[n] = convert(*(const type *) (row + n * tensor->nb[0])); return
    switch (tensor->type) {
        case GGML_TYPE_F32: EACH(float, );
        case GGML_TYPE_F16: EACH(uint16_t, from_half);
        case GGML_TYPE_BF16: EACH(uint16_t, from_brain);
        case GGML_TYPE_I8: EACH(int8_t, );
        case GGML_TYPE_I16: EACH(int16_t, );
        case GGML_TYPE_I32: EACH(int32_t, );
        case GGML_TYPE_I64: EACH(int64_t, );
        default: break;
    }
    ggml_to_float_t to_float = ggml_get_type_traits(tensor->type)->to_float;
    int64_t block = ggml_blck_size(tensor->type);
    if (!to_float) fail("this type cannot be read", ggml_type_name(tensor->type));
    if (tensor->nb[0] == ggml_type_size(tensor->type)) to_float(row, values, tensor->ne[0]);
    else for (int64_t n = 0; n < tensor->ne[0] / block; n++) to_float(row + n * tensor->nb[0], values + n * block, block);
}
