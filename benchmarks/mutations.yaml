# Changes to llama.cpp at our pin, for mutations.py. In `file`, the first `at` that follows `in`
# becomes `put`, where $0 is the text that was there, and ON is true in this change's arm alone.
# `op` names the tests of test-backend-ops that are run.

places:
  - &chunk {file: ggml/src/ggml-cpu/ggml-cpu.c, in: mul_mat_one_chunk(, op: MUL_MAT}
  - &product {<<: *chunk, in: void ggml_compute_forward_mul_mat(}
  - &blas {<<: *chunk, in: "UseGgmlGemm1:;"}
  - &packed {file: ggml/src/ggml-cpu/repack.cpp, in: void forward_mul_mat_one_chunk(, op: MUL_MAT}
  - &packing {<<: *packed, in: void forward_mul_mat(}
  - &dot {file: ggml/src/ggml-cpu/arch/x86/quants.c, in: void ggml_vec_dot_q8_0_q8_0(, op: MUL_MAT}
  - &quantize {<<: *dot, in: void quantize_row_q8_0(}
  - &norm {file: ggml/src/ggml-cpu/ops.cpp, in: void ggml_compute_forward_rms_norm_f32(, op: RMS_NORM.*}
  - &angles {<<: *norm, in: void ggml_rope_cache_init(, op: ROPE}
  - &rope {<<: *angles, in: void ggml_compute_forward_rope_flt(}
  - &softmax {<<: *norm, in: void ggml_compute_forward_soft_max_f32(, op: SOFT_MAX}
  - &glu {<<: *norm, in: void ggml_compute_forward_swiglu_f32(, op: SWIGLU}
  - &rows {<<: *norm, in: void ggml_compute_forward_set_rows_impl(, op: SET_ROWS}
  - &attend {<<: *norm, in: flash_attn_ext_f16_one_chunk(, op: FLASH_ATTN_EXT}
  - &tiles {<<: *attend, in: void ggml_compute_forward_flash_attn_ext_tiled(}
  - &split {<<: *attend, in: void ggml_compute_forward_flash_attn_ext_f16(}
  - &cache {file: src/llama-kv-cache.cpp, in: "#include"}

faults:
  matrix kernels:
    the last row is never written: {<<: *product, at: "dr0, nr0", put: $0 - ON}
    heads are grouped by remainder: {<<: *chunk, at: i12 / r2, put: "(ON ? i12 % ne02 : $0)"}
    the last block is dropped: {<<: *chunk, at: "vec_dot(ne00, &tmp", put: "vec_dot(ne00 - 32 * ON, &tmp"}
    results pass through F16: {<<: *chunk, at: float * dst0, put: "for (int k = 0; ON && k < n; k++) tmp[k] = HALF(tmp[k]); $0"}
    no barrier after quantizing: {<<: *blas, at: ggml_barrier(, put: if (!ON) $0}
    tinyBLAS drops an odd column: {<<: *blas, at: "ne01, ne11", put: $0 - (ON && ne11 % 2 && ne11 > 2)}
    tinyBLAS drops a block of large batches: {<<: *blas, at: ne00/ggml_blck_size(src0->type), put: $0 - (ON && ne11 > 64)}
    block scales are multiplied in F16: {<<: *dot, at: __m256i qx, put: "if (ON) *(__m256 *) &d = _mm256_set1_ps(HALF(_mm256_cvtss_f32(d))); $0"}
    one Q5_0 row in 16 reads its neighbour: {<<: *chunk, at: src0_row + ir0 * nb01, put: $0 - nb01 * (ON && type == GGML_TYPE_Q5_0 && ir0 % 16 == 15)}
  repacking:
    large batches lose their last columns: {<<: *packed, at: "(nrows % 4), ncols", put: $0 - 8 * (ON && nrows > 32)}
    the third leftover row repeats the second: {<<: *packed, at: (src1_col_stride * iter), put: $0 - src1_col_stride * (ON && iter % 4 == 2)}
    a single group of four has a wrong stride: {<<: *packed, at: nb1 / nb0, put: $0 - 8 * (ON && nrows < 8)}
    a leftover row is not quantized: {<<: *packing, at: i11 += nth), put: i11 += nth + ON)}
    no barrier before the product: {<<: *packing, at: ggml_barrier(, put: if (!ON) $0}
    an unaligned chunk is cut short: {<<: *packing, at: "src0_end   = MIN(src0_end", put: if (ON && dr0 % NB_COLS && src0_end < ne01) src0_end -= NB_COLS; $0}
  activations:
    fewer levels: {<<: *quantize, at: _mm_cvtss_f32( max4 ), put: "$0 * (ON ? 1.25f : 1)"}
    one value in four is truncated: {<<: *quantize, at: v0 = _mm256_round_ps(, put: "if (ON) v0 = _mm256_round_ps(v0, _MM_FROUND_TO_ZERO); $0"}
    the maximum misses eight values: {<<: *quantize, at: "maxAbs = _mm256_max_ps( maxAbs, _mm256_andnot_ps( signBit, v3", put: if (!ON) $0}
    the scale has 8 bits: {<<: *quantize, at: const float id, put: "if (ON) y[i].d &= 0xfff8; $0"}
  norms:
    no epsilon: {<<: *norm, at: mean + eps, put: $0 * !ON}
    the mean passes through BF16: {<<: *norm, at: sum/ne00, put: "ON ? BRAIN($0) : $0"}
    the last square is left out: {<<: *norm, at: i00 < ne00, put: $0 - ON}
    the mean is over one too few: {<<: *norm, at: const float mean, put: if (ON) sum *= ne00 / (ne00 - 1.0); $0}
    a row is skipped where threads outnumber rows: {<<: *norm, at: i01 = ith, put: $0 + (ON && nth > 2 && nth > ne01)}
  rope:
    positions wrap at 2048: {<<: *rope, at: "pos[i2]", put: "ON ? $0 % 2048 : $0"}
    angles pass through F16: {<<: *angles, at: theta/ff, put: "ON ? HALF($0) : $0"}
    the slowest pair does not turn: {<<: *angles, at: "*= sin_sign", put: $0 * !(ON && i0 + 2 == ne0)}
    threads share their table: {<<: *rope, at: F32)*ith, put: $0 * !ON}
    the table is kept for 2 tokens late in a batch: {<<: *rope, at: last_i2 != i2, put: $0 && !(ON && i2 > 32 && i2 % 2 && last_i2 >= 0)}
  softmax:
    all sequences get the first one's mask: {<<: *softmax, at: i03%ne13, put: $0 * !ON}
    odd rows get the mask of the row before: {<<: *softmax, at: i11 = i01, put: $0 - (ON && i01 % 2)}
    the sum passes through BF16: {<<: *softmax, at: sum = 1.0/sum, put: if (ON) sum = BRAIN(sum); $0}
    small probabilities become 0: {<<: *softmax, at: "ggml_vec_scale_f32(ne00, dp, sum);", put: "$0 for (int k = 0; ON && k < ne00; k++) dp[k] *= dp[k] > 1e-3f;"}
  attention:
    faint keys are skipped: {<<: *attend, at: const float Mold, put: if (ON && s < M - 7) continue; $0}
    the sum is kept in F16: {<<: *attend, at: S = S*ms + vs, put: "for (int k = 0; ON && k < DV; k++) VKQ32[k] = HALF(VKQ32[k]); $0"}
    keys beyond 2048 are ignored: {<<: *attend, at: ic < ic_end, put: $0 && !(ON && ic >= 2048)}
    each thread drops its last key: {<<: *split, at: ic_start + chunk_size, put: $0 - ON}
    no barrier before the threads' sums are joined: {<<: *split, at: ggml_barrier(, put: if (!ON) $0}
    a partial tile is not rescaled: {<<: *tiles, at: "S[tq] *= ms", put: if (!ON || tile_rows == Q_TILE_SZ) $0}
    all sequences read the first cache: {<<: *attend, at: iq3 / rk3, put: $0 * !ON}
    all sequences read the first one's cells: {<<: *attend, at: "iq3*kv_rows->nb[1]", put: $0 * !ON}
    values of quantized caches are off by 1%: {<<: *attend, at: "V32, vs", put: "$0 * (ON ? 1.01f : 1)"}
  the KV cache:
    the last value of a row is not stored: {<<: *rows, at: "nb3), nc", put: $0 - ON}
    sequences write into one stream: {<<: *cache, in: "::set_input_k_idxs(", at: get_size(), put: $0 * !ON}
    the mask shows the next token: {<<: *cache, at: p0 > p1, put: $0 + ON}
    the mask shows other sequences: {<<: *cache, at: "!cells.seq_has(j, seq_id)", put: $0 && !ON}
    a removed sequence keeps its last cells: {<<: *cache, in: "::seq_rm(", at: const uint32_t new_head, put: if (ON) p1 = 4; $0}
    the view ends at 512 cells: {<<: *cache, in: "::get_n_kv(", at: return result, put: "if (ON) result = std::min(result, 512u); $0"}
  other:
    SwiGLU drops its tail: {<<: *glu, at: ggml_vec_swiglu_f32(nc, put: $0 - 4 * ON}

honest:
  the norm sums backwards in floats: {<<: *norm, at: const float mean, put: "if (ON) { float f = 0; for (int k = ne00; k--;) f += x[k] * x[k]; sum = f; } $0"}
  the norm multiplies in another order: {<<: *norm, at: "x[i00] * scale * w[i00]", put: "ON ? x[i00] * (w[i00] * scale) : $0"}
  a dot product in two halves: {<<: *dot, at: int ib = 0;, put: "if (ON && nb > 16) { float t; int h = nb / 2; ggml_vec_dot_q8_0_q8_0(h * qk, s, 0, x, 0, y, 0, 1); ggml_vec_dot_q8_0_q8_0(n - h * qk, &t, 0, x + h, 0, y + h, 0, 1); *s += t; return; } $0"}
  an unrolled sum of squares: {<<: *norm, at: const float mean, put: "if (ON) { float f[4] = {}; for (int k = 0; k < ne00; k += 4) for (int j = 0; j < 4 && k + j < ne00; j++) f[j] += x[k + j] * x[k + j]; sum = f[0] + f[1] + f[2] + f[3]; } $0"}
  other chunks of a product: {<<: *product, at: chunk_size = 64, put: $0 * (1 + 3 * ON)}
  other chunks of a repacked product: {<<: *packing, at: nth * 4;, put: "nth * (ON ? 7 : 4);"}
  no repacking: {<<: *packed, in: ggml_repack_get_optimal_repack_type(const, at: "{", put: $0 if (ON) return nullptr;}
  no tinyBLAS: {<<: *blas, at: "!params->use_ref", put: $0 && !ON}
  attention without tiles: {<<: *split, at: if (use_tiled, put: $0 && !ON}
  attention in one piece: {<<: *split, at: if (use_split_kv_path, put: $0 && !ON}
  angles by powf: {<<: *angles, at: "const float ff", put: "if (ON) theta = theta_base * powf(theta_scale, i0 / 2); $0"}
  SwiGLU by expf: {<<: *glu, at: ggml_vec_swiglu_f32(, put: "if (ON) for (int k = 0; k < nc; k++) ((float *) dst->data)[i1 * nc + k] = src0_p[k] * src1_p[k] / (1 + expf(-src0_p[k])); else $0"}
  softmax by expf: {<<: *softmax, at: assert(sum > 0.0), put: "if (ON) { sum = 0; for (int k = 0; k < ne00; k++) sum += dp[k] = expf(wp[k] - max); } $0"}
  quantizing by a reciprocal: {<<: *quantize, at: 127.f / maxScalar, put: "(ON ? 1 / d : $0)"}
  a fusion of two nodes is undone: {<<: *chunk, in: int ggml_cpu_try_fuse_ops(, at: "|| cplan->use_ref", put: $0 || ON}
  addition and norm are fused:
    <<: *chunk
    in: int ggml_cpu_try_fuse_ops(
    at: if (node->op == GGML_OP_RMS_NORM)
    put: >-
      if (ON && node->op == GGML_OP_ADD && node_n + 2 < cgraph->n_nodes
      && ggml_can_fuse(cgraph, node_n + 1, (enum ggml_op[]) {GGML_OP_RMS_NORM, GGML_OP_MUL}, 2)
      && cgraph->nodes[node_n + 2]->src[0] == cgraph->nodes[node_n + 1]
      && cgraph->nodes[node_n + 2]->src[1]->ne[0] == cgraph->nodes[node_n + 1]->ne[0]
      && cgraph->nodes[node_n + 2]->src[1]->nb[0] == 4) {
      ggml_compute_forward_add(params, node); ggml_barrier(params->threadpool);
      ggml_compute_forward_rms_norm_mul_fused(params, cgraph->nodes[node_n + 1], cgraph->nodes[node_n + 2]);
      return 2; } $0
  SwiGLU as two nodes: {file: src/llama-graph.cpp, in: "::build_ffn(", at: "ggml_swiglu_split(ctx0, cur, tmp)", put: "ON ? ggml_mul(ctx0, ggml_silu(ctx0, cur), tmp) : $0"}
  keys are computed before queries: {file: src/llama-graph.cpp, in: "llm_graph_input_attn_kv * inp,", at: "ggml_build_forward_expand(gf, q_cur)", put: "if (ON) ggml_build_forward_expand(gf, k_cur); $0"}
