/* llama.h, with today's names for what older commits call otherwise. */
#pragma once

#include "llama.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#ifndef HAS_MEMORY
#define llama_get_memory(context) (context)
#define llama_memory_clear(context, data) CLEAR_CACHE(context)
#ifdef HAS_KV_SELF
#define CLEAR_CACHE llama_kv_self_clear
#define llama_memory_seq_rm llama_kv_self_seq_rm
#else
#define CLEAR_CACHE llama_kv_cache_clear
#define llama_memory_seq_rm llama_kv_cache_seq_rm
#endif
#endif

#ifndef HAS_VOCAB
#define llama_vocab llama_model
#define llama_model_get_vocab(model) (model)
#define llama_model_n_embd llama_n_embd
#define llama_vocab_n_tokens llama_n_vocab
#define llama_model_free llama_free_model
#define llama_init_from_model llama_new_context_with_model
#endif
