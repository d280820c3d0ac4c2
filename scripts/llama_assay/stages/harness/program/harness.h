// The parts of llama-assay-cases. main.c says how it is used.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "family.h"
#include "ggml-backend.h"

#define MOST_TENSORS 512
// As floats of any width these bytes are NaN, and as an index -1.
#define POISON 0xff

_Noreturn void fail(const char *what, const char *which);

// parameters.c

typedef struct { uint64_t state; } Chance;
Chance chance_for(uint64_t seed, const char *name);
static inline uint32_t next(Chance *chance) {
    chance->state = chance->state * 6364136223846793005u + 1442695040888963407u;
    return chance->state >> 32;
}
static inline int64_t below(Chance *chance, int64_t bound) { return (uint64_t) next(chance) * bound >> 32; }
// From -1 to 1.
static inline float signed_unit(Chance *chance) { return (int32_t) next(chance) * 0x1p-31f; }

// It returns the operation. Words that start with @ are orders, and no part of the case.
const char *read_case(char *line);
const char *given(const char *name);
int64_t given_number(const char *name);
// From now on, this share of the parameters is drawn. Attempt 0 draws none.
void begin_attempt(int attempt, int percent);
int thread_count(void);
// The parameters that were asked for, but for those that have their simplest value.
const char *case_text(void);
// Whether the line has a value, such as a buffer type, that this build does not offer.
bool has_unknown_word(void);

// cases.c

typedef struct {
    Tensor node;
    void (*fill)(Tensor input, int64_t row, Chance *chance, float *values);
    float low, high;
    int64_t bound;
    bool holes;
    // Another number gives other values.
    int variant;
    enum ggml_type lossless_for;
    const char *pattern;
    // Of a stored graph. They are repeated where they are fewer than the tensor's.
    const char *bytes;
    size_t byte_count;
} Input;

typedef struct {
    struct ggml_cgraph *graph;
    Input inputs[MOST_TENSORS];
    int input_count, threads;
    Tensor packed, distant;
    int distant_dimension;
    ggml_backend_buffer_type_t packed_in;
    double cost;
} Case;

extern Case current;
extern ggml_backend_dev_t device;
static inline bool on_the_cpu(void) { return ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU; }
void open_device(void);
void list_families(FILE *out);
// False if the parameters do not go together, or the device does not support them.
bool build_case(const char *op);
bool draw_case(const char *op);
// The device's back end, with the case's threads. It starts one if it is given none.
ggml_backend_t with_threads(ggml_backend_t backend);
void compute_graph(ggml_backend_t backend, struct ggml_cgraph *graph);
Input *input_of(Tensor node);

// stored.c

void load_graph(const char *file, size_t offset);

// values.c

void fill_pattern(Tensor input, int64_t row, Chance *chance, float *values);
void write_input(const Input *input, char *first_element);
void row_to_floats(Tensor tensor, const char *row, float *values);
static inline size_t row_offset(Tensor t, int64_t row) {
    return row % t->ne[1] * t->nb[1] + row / t->ne[1] % t->ne[2] * t->nb[2] + row / t->ne[1] / t->ne[2] * t->nb[3];
}

// blocks.c

static inline bool is_plain_number(enum ggml_type t) {
    return t == GGML_TYPE_F32 || t == GGML_TYPE_F16 || t == GGML_TYPE_BF16 || t == GGML_TYPE_I16 || t == GGML_TYPE_I32 || t == GGML_TYPE_I64;
}
void write_blocks(void);
// The names of the types that weights can have.
const char *weight_types(void);
bool has_blocks(enum ggml_type type);
void fill_blocks(enum ggml_type type, int64_t count, bool alike, Chance *chance, char *row, size_t stride);

// memory.c

uint64_t hashed(uint64_t hash, const char *bytes, size_t count);
// It returns a hash of the inputs.
uint64_t allocate(void);
void restore(void);
void fetch(void);
// In the copy that `allocate` or `fetch` has made.
const char *first_element(Tensor tensor);
// A tensor in or beside which the graph has written what is no result, or NULL.
Tensor overwritten(void);
void release(void);
extern bool guards_work_buffer;

// distant.c

// For the device to say whether it supports the case.
void set_strides_apart(bool apart);
void move_apart(void);
void move_back(void);

// results.c

typedef struct { float *values; size_t count; } Floats;
void append_tensor(Floats *floats, Tensor tensor);
void append_results(Floats *floats);
void describe_case(FILE *out);
void describe_graph(FILE *out, Floats *inputs);
static inline bool is_op(Tensor tensor, const char *op) { return is(ggml_op_name(tensor->op), op); }
static inline bool computes(Tensor t) {
    return t->op != GGML_OP_NONE && t->op != GGML_OP_VIEW && t->op != GGML_OP_RESHAPE && t->op != GGML_OP_PERMUTE && t->op != GGML_OP_TRANSPOSE;
}

// timing.c and limits.c

double now(void);
void prepare_timing(FILE *out);
void make_copies(void);
void first_call(Floats *floats);
void take_turn(FILE *out);
void measure_limits(FILE *out);

// counters.c

void watch_counters(const char *list);
// Those that have grown since the last call. A caller's have negative numbers.
void report_counters(FILE *out);
