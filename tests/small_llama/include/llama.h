/* As much of llama.cpp's interface as the hook uses. */
#pragma once

#include "ggml-backend.h"

typedef int32_t llama_token;
typedef struct llama_context *llama_memory_t;
struct llama_model;
struct llama_vocab;
enum { LLAMA_VOCAB_TYPE_NONE, LLAMA_POOLING_TYPE_NONE };

struct llama_batch {
    int32_t n_tokens;
    llama_token *token;
    int32_t *pos, *n_seq_id, **seq_id;
    int8_t *logits;
};

struct llama_context_params {
    uint32_t n_ctx, n_batch, n_ubatch, n_seq_max;
    int32_t n_threads, n_threads_batch, pooling_type;
    bool embeddings;
};

struct llama_context *llama_init_from_model(struct llama_model *, struct llama_context_params);
void llama_free(struct llama_context *), llama_model_free(struct llama_model *);
const struct llama_model *llama_get_model(const struct llama_context *);
const struct llama_vocab *llama_model_get_vocab(const struct llama_model *);
bool llama_model_has_encoder(const struct llama_model *);
int llama_model_n_embd(const struct llama_model *);
int llama_vocab_n_tokens(const struct llama_vocab *), llama_vocab_type(const struct llama_vocab *);
int llama_tokenize(const struct llama_vocab *, const char *, int, llama_token *, int, bool, bool);
uint32_t llama_n_ctx(struct llama_context *), llama_n_batch(struct llama_context *);
uint32_t llama_n_ubatch(struct llama_context *);
int llama_n_threads(struct llama_context *), llama_n_threads_batch(struct llama_context *);
int llama_pooling_type(struct llama_context *);
void llama_set_n_threads(struct llama_context *, int, int), llama_synchronize(struct llama_context *);
llama_memory_t llama_get_memory(struct llama_context *);
void llama_memory_clear(llama_memory_t, bool), llama_memory_seq_rm(llama_memory_t, int, int, int);
struct llama_batch llama_batch_init(int, int, int);
void llama_batch_free(struct llama_batch);
int32_t llama_decode(struct llama_context *, struct llama_batch);
float *llama_get_logits_ith(struct llama_context *, int32_t);
float *llama_get_embeddings_ith(struct llama_context *, int32_t);
float *llama_get_embeddings_seq(struct llama_context *, int32_t);
