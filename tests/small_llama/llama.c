/* A model of one layer. A token takes TOKEN_US of CPU time, which llama_synchronize waits for, as for
 * a device. WHEN_STOPPED names a way to go wrong after another arm's turn. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "graph.h"

struct llama_context {
    struct llama_context_params settings;
};

static struct buffer buffers[NODES + 2];
static struct ggml_tensor tensors[NODES + 2];
static volatile sig_atomic_t was_stopped;
static long long pending_tokens;

static void note_stop(int number) { was_stopped = 1; }

static struct ggml_tensor *tensor(int n, const char *name, enum ggml_op op, int width, int rows,
                                  struct ggml_tensor *first, struct ggml_tensor *second) {
    tensors[n] = (struct ggml_tensor) {
        .op = op, .ne = {width, rows, 1, 1}, .nb = {4, 4 * width}, .src = {first, second}, .buffer = &buffers[n]};
    strcpy(tensors[n].name, name);
    return &tensors[n];
}

int32_t llama_decode(struct llama_context *context, struct llama_batch batch) {
    int rows = batch.n_tokens;
    struct ggml_tensor *weights = tensor(4, "token_embd.weight", GGML_OP_NONE, WIDTH, WIDTH, NULL, NULL);
    struct ggml_tensor *tokens = tensor(5, "inp_tokens", GGML_OP_NONE, rows, 1, NULL, NULL);
    memcpy(tokens->buffer, batch.token, rows * sizeof *batch.token);
    struct ggml_cgraph graph = {{
        tensor(0, "embd", GGML_OP_GET_ROWS, WIDTH, rows, weights, tokens),
        tensor(1, "scaled-0", GGML_OP_SCALE, WIDTH, rows, &tensors[0], NULL),
        tensor(2, "l_out-0", GGML_OP_MUL_MAT, WIDTH, rows, weights, &tensors[1]),
        tensor(3, "result_output", GGML_OP_MUL_MAT, WIDTH, rows, weights, &tensors[2]),
    }};
    pending_tokens += rows;
    return ggml_backend_sched_graph_compute_async(NULL, &graph);
}

void llama_synchronize(struct llama_context *context) {
    const char *fault = was_stopped ? getenv("WHEN_STOPPED") : NULL;
    if (fault && !strcmp(fault, "crash")) abort();
    while (fault && !strcmp(fault, "hang")) pause();
    long long cost = pending_tokens * (getenv("TOKEN_US") ? atoi(getenv("TOKEN_US")) : 0);
    for (clock_t began = clock(); clock() - began < cost;) {}
    if (getenv("ASLEEP_US")) usleep(atoi(getenv("ASLEEP_US")));
    pending_tokens = 0;
}

struct llama_context *llama_init_from_model(struct llama_model *model, struct llama_context_params settings) {
    struct llama_context *context = malloc(sizeof *context);
    context->settings = settings;
    for (int n = 0; n < WIDTH * WIDTH; n++) buffers[4].values[n] = sinf(n * n) / 2;
    signal(SIGCONT, note_stop);
    return context;
}

struct llama_batch llama_batch_init(int count, int width, int sequences) {
    static int32_t numbers[4][MOST_TOKENS], *of_sequences[MOST_TOKENS];
    static int8_t logits[MOST_TOKENS];
    for (int n = 0; n < MOST_TOKENS; n++) of_sequences[n] = &numbers[3][n];
    return (struct llama_batch) {0, numbers[0], numbers[1], numbers[2], of_sequences, logits};
}

float *llama_get_logits_ith(struct llama_context *context, int32_t n) { return &buffers[3].values[n * WIDTH]; }
void llama_free(struct llama_context *context) { free(context); }
void llama_batch_free(struct llama_batch batch) {}
void llama_model_free(struct llama_model *model) {}
const struct llama_model *llama_get_model(const struct llama_context *context) { return NULL; }
const struct llama_vocab *llama_model_get_vocab(const struct llama_model *model) { return NULL; }
bool llama_model_has_encoder(const struct llama_model *model) { return false; }
int llama_vocab_n_tokens(const struct llama_vocab *vocab) { return WIDTH; }
int llama_vocab_type(const struct llama_vocab *vocab) { return LLAMA_VOCAB_TYPE_NONE; }
uint32_t llama_n_ctx(struct llama_context *context) { return context->settings.n_ctx; }
uint32_t llama_n_batch(struct llama_context *context) { return MOST_TOKENS; }
uint32_t llama_n_ubatch(struct llama_context *context) { return MOST_TOKENS; }
int llama_n_threads(struct llama_context *context) { return 1; }
int llama_n_threads_batch(struct llama_context *context) { return 1; }
int llama_pooling_type(struct llama_context *context) { return LLAMA_POOLING_TYPE_NONE; }
void llama_set_n_threads(struct llama_context *context, int one, int other) {}
llama_memory_t llama_get_memory(struct llama_context *context) { return context; }
void llama_memory_clear(llama_memory_t memory, bool data) {}
void llama_memory_seq_rm(llama_memory_t memory, int sequence, int from, int to) {}
