// Quantized inputs are put together from a stock of blocks, in the file `blocks`. The baseline writes
// it, so both builds get the same bytes, and no case waits for a quantizer.
#include "harness.h"

#define FILE_NAME "blocks"
#define ELEMENTS 12288

typedef struct { char name[32]; uint64_t block_bytes, count; } Heading;
static struct { char *bytes; uint64_t count; } stock[GGML_TYPE_COUNT];
static char names[2048];

static bool can_be_weights(enum ggml_type type) {
    return !is_plain_number(type) && ggml_blck_size(type) && ggml_get_type_traits(type)->to_float;
}

// Their quantizers take seconds to start, and any bits are valid in them.
static bool uses_a_codebook(enum ggml_type type) { return !strncmp(ggml_type_name(type), "iq", 2) && ggml_type_name(type)[2] < '4'; }

static void random_block(enum ggml_type type, Chance *chance, char *block) {
    float values[1024], most;
    do {
        for (size_t n = 0; n < ggml_type_size(type); n++) block[n] = next(chance);
        ggml_get_type_traits(type)->to_float(block, values, ggml_blck_size(type));
        most = 0;
        for (int n = 0; n < ggml_blck_size(type); n++) most = isfinite(values[n]) ? fmaxf(most, fabsf(values[n])) : INFINITY;
    } while (most < 0.25f || most > 4);
}

// Among them are zeros, and blocks whose levels are all the highest or the lowest.
static void quantized_block(enum ggml_type type, int number, Chance *chance, char *block) {
    float values[1024], scale = exp2f(signed_unit(chance)), sign = number % 32 < 16 ? 1 : -1;
    for (int n = 0; n < ggml_blck_size(type); n++) {
        float even = signed_unit(chance), special[] = {0, sign, sign * fabsf(even), copysignf(1, even), even * even * even, even * (1 + n / 16 % 4) / 4};
        values[n] = scale * (number % 16 < 6 ? special[number % 16] : even);
    }
    ggml_quantize_chunk(type, values, block, 0, 1, ggml_blck_size(type), NULL);
}

void write_blocks(void) {
    FILE *file = fopen(FILE_NAME, "wb");
    if (!file) fail("cannot write", FILE_NAME);
    for (int type = 0; type < GGML_TYPE_COUNT; type++) {
        if (!can_be_weights(type) || ggml_blck_size(type) > 1024 || (ggml_quantize_requires_imatrix(type) && !uses_a_codebook(type))) continue;
        Heading heading = {"", ggml_type_size(type), ELEMENTS / ggml_blck_size(type)};
        snprintf(heading.name, sizeof heading.name, "%s", ggml_type_name(type));
        fwrite(&heading, sizeof heading, 1, file);
        Chance chance = chance_for(0, heading.name);
        _Alignas(16) char block[4096];
        for (uint64_t n = 0; n < heading.count; n++) {
            uses_a_codebook(type) ? random_block(type, &chance, block) : quantized_block(type, n, &chance, block);
            fwrite(block, heading.block_bytes, 1, file);
        }
    }
    if (fclose(file)) fail("cannot write", FILE_NAME);
}

const char *weight_types(void) {
    if (*names) return names;
    FILE *file = fopen(FILE_NAME, "rb");
    if (!file) fail("cannot read", FILE_NAME);
    // The commonest come more often.
    strcpy(names, "f32 f32 f32 f16 f16 f16 bf16 bf16 q4_0 q8_0 q4_K");
    for (Heading heading; fread(&heading, sizeof heading, 1, file);) {
        char *bytes = malloc(heading.block_bytes * heading.count);
        if (!fread(bytes, heading.block_bytes * heading.count, 1, file)) fail("cannot read", FILE_NAME);
        for (int type = 0; type < GGML_TYPE_COUNT; type++) {
            if (!can_be_weights(type) || !is(ggml_type_name(type), heading.name) || ggml_type_size(type) != heading.block_bytes) continue;
            stock[type].bytes = bytes, stock[type].count = heading.count;
            sprintf(strchr(names, 0), " %s", heading.name);
        }
    }
    fclose(file);
    return names;
}

bool has_blocks(enum ggml_type type) { return is_plain_number(type) || (weight_types() && stock[type].count); }

void fill_blocks(enum ggml_type type, int64_t count, bool alike, Chance *chance, char *row, size_t stride) {
    size_t bytes = ggml_type_size(type);
    for (int64_t n = 0, taken = 0; n < count; n++) {
        if (!n || !alike) taken = below(chance, stock[type].count);
        memcpy(row + n * stride, stock[type].bytes + taken * bytes, bytes);
    }
}
