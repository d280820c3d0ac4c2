// What a family of cases is written with. It stands on ggml's public headers alone.
//
// A case is a line such as `RMS_NORM width=65 threads=3 seed=7`. A family asks for each parameter
// by name, and gets what the line says, or else the simplest value: the least, or the first listed.
// When a case is being drawn, it gets a random one. So one function draws, repeats and shrinks.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "ggml.h"

typedef struct ggml_tensor *Tensor;

extern struct ggml_context *ctx;

// `ops` are the names that it serves. `share` is how many of 1,000 or so first cases each one gets.
// It returns the graph's last node, or NULL where the parameters do not go together.
void add_family(const char *ops, int share, bool of_gpus, Tensor (*build)(const char *op));
#define ANY_FAMILY(name, ops, share, of_gpus)                                                              \
    static Tensor name(const char *op);                                                                    \
    __attribute__((constructor)) static void add_##name(void) { add_family(ops, share, of_gpus, name); }   \
    static Tensor name(const char *op)
#define FAMILY(name, ops, share) ANY_FAMILY(name, ops, share, false)
// Only a GPU's cases are drawn from it.
#define GPU_FAMILY(name, ops, share) ANY_FAMILY(name, ops, share, true)

static inline bool is(const char *one, const char *other) { return *one == *other && !strcmp(one, other); }

// Parameters.

// Mostly small, or just under, at or just over a block or a tile.
int64_t size(const char *name, int64_t least, int64_t most);
// The same for a count of blocks of `step`. It returns their elements.
int64_t blocks(const char *name, int64_t step, int64_t most);
// Half the time the least.
int64_t few(const char *name, int64_t least, int64_t most);
// As wide as a sampler's row.
static inline int64_t logit_count(void) { return size("width", 32000, 270000); }
bool flag(const char *name, int percent);
// One of these words. To make one more likely, repeat it.
const char *word(const char *name, const char *words);
float real(const char *name, const char *words);
// A variation of a case keeps this one, and so its types and its buffer type.
const char *lasting_word(const char *name, const char *words);
// EVERY_TYPE is all that weights can have.
#define EVERY_TYPE NULL
#define FLOATS "f32 f32 f32 f16 f16 bf16"
enum ggml_type type(const char *name, const char *words);
// Multiplications that the case costs, beyond touching its tensors.
void costs(double products);

// Inputs. Each has a parameter of its name, for its layout. Gaps hold NaN.

#define PLAIN "plain"
#define DENSE "plain plain plain offset"
#define PADDED DENSE " padded padded"
#define ROWS PADDED " spaced permuted shuffled"
#define STRIDED ROWS " transposed"
Tensor input(const char *name, const char *layouts, enum ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3);
// With the parameters width, rows, planes and batches.
Tensor any_input(const char *name, const char *layouts, enum ggml_type type, int64_t widest);
// In one of the device's buffer types for weights, such as CPU_REPACK.
bool has_packed_weights(void);
Tensor weights(const char *name, const char *layouts, enum ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3);
// Sometimes its rows (dimension 1) or its planes (2) lie so far apart that it spans several GiB.
Tensor maybe_distant(Tensor input, int dimension);

// Values. Floats are of the case's `values` pattern, near 1, unless one of these says otherwise.

// Times two to one of these powers.
#define ANY_MAGNITUDE "0 0 0 0 3 6 9 -4 -10 -20"
#define MODEST_MAGNITUDE "0 0 0 0 3 -4 -10"
Tensor scaled(Tensor input, const char *powers);
Tensor between(Tensor input, float low, float high);
// Such that converting them for a product with this type loses nothing.
Tensor lossless_for(Tensor input, enum ggml_type other);
Tensor indices(Tensor input, int64_t below);
// No two of a row are equal. `skipped` makes some -1.
Tensor distinct_indices(Tensor input, int64_t below, bool skipped);
// 0 or a bias, and minus infinity. Without `closed_rows`, each row keeps one open element.
Tensor mask(Tensor input, bool closed_rows);
// A lower triangle with a strong diagonal.
Tensor triangular(Tensor input);
