/* llama.h, with today's names for what older commits and ik_llama.cpp call otherwise. */
#pragma once

#include "llama.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#ifndef HAS_MEMORY
#define llama_get_memory(context) (context)
#ifdef HAS_KV_SELF
#define llama_memory_clear(context, data) llama_kv_self_clear(context)
#define llama_memory_seq_rm llama_kv_self_seq_rm
#else
#define llama_memory_clear(context, data) llama_kv_cache_clear(context)
#define llama_memory_seq_rm llama_kv_cache_seq_rm
#endif
#endif

#ifndef HAS_VOCAB
#define llama_vocab llama_model
#define llama_model_get_vocab(model) (model)
#define llama_model_n_embd llama_n_embd
#define llama_vocab_n_tokens llama_n_vocab
#define llama_init_from_model llama_new_context_with_model
#endif

#ifndef HAS_MODEL_FREE
#define llama_model_free llama_free_model
#endif

#ifdef HAS_VOCAB_TOKENIZE
#define llama_tokenize llama_vocab_tokenize
#endif

#ifndef HAS_RANK
#define LLAMA_POOLING_TYPE_RANK (-2)
#endif

#ifndef HAS_THREADPOOL
typedef void *ggml_threadpool_t;
#endif

#ifdef HAS_INTERNAL_TRAITS
#define to_float_of(type) ggml_internal_get_type_traits(type).to_float
#else
#define to_float_of(type) ggml_get_type_traits(type)->to_float
#endif
