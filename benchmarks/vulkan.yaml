# Faults in llama.cpp's Vulkan back end at our pin, for `MUTATIONS=benchmarks/vulkan.yaml mutations.py cases`.
# The keys are those of mutations.yaml. A shader gets the fault's number as a specialization constant.
# A software driver needs the variables of `make test-vulkan`, and GGML_VK_VISIBLE_DEVICES=0.

cmake: {GGML_VULKAN: "ON", CMAKE_CXX_FLAGS_RELEASE: -O0 -DNDEBUG}
seconds: 28
always:
  - file: ggml/src/ggml-vulkan/ggml-vulkan.cpp
    in: void ggml_vk_create_pipeline_func(
    at: "    vk::SpecializationInfo specialization_info("
    put: |-
      specialization_entries.push_back({99, uint32_t(4 * specialization_constants.size()), 4});
      specialization_constants.push_back(mutant_number);
      $0

places:
  - &rms {file: ggml/src/ggml-vulkan/vulkan-shaders/rms_norm.comp, in: void rms_norm(}
  - &norm {file: ggml/src/ggml-vulkan/vulkan-shaders/norm.comp, in: void main(}
  - &glu {file: ggml/src/ggml-vulkan/vulkan-shaders/glu_main.glsl, in: void main(}
  - &rows {file: ggml/src/ggml-vulkan/vulkan-shaders/get_rows.comp, in: void main(}
  - &rope {file: ggml/src/ggml-vulkan/vulkan-shaders/rope_funcs.glsl, in: void rope_yarn(}
  - &softmax {file: ggml/src/ggml-vulkan/vulkan-shaders/soft_max.comp, in: void soft_max(}
  - &adds {file: ggml/src/ggml-vulkan/vulkan-shaders/multi_add.comp, in: void main(}
  - &conv {file: ggml/src/ggml-vulkan/vulkan-shaders/ssm_conv.comp, in: void main(}
  - &experts {file: ggml/src/ggml-vulkan/vulkan-shaders/topk_moe.comp, in: void main(}
  - &by_id {file: ggml/src/ggml-vulkan/vulkan-shaders/add_id.comp, in: void main(}
  - &split {file: ggml/src/ggml-vulkan/vulkan-shaders/flash_attn_split_k_reduce.comp, in: void main(}
  - &q6 {file: ggml/src/ggml-vulkan/vulkan-shaders/mul_mat_vec_q6_k.comp, in: void compute_outputs(}
  - &vector {file: ggml/src/ggml-vulkan/vulkan-shaders/mul_mat_vec_base.glsl, in: void reduce_result(inout}
  - &quantize {file: ggml/src/ggml-vulkan/vulkan-shaders/copy_to_quant.comp, in: "#if defined(DATA_A_Q8_0)\nvoid quantize("}
  - &host {file: ggml/src/ggml-vulkan/ggml-vulkan.cpp, in: void ggml_vk_soft_max(}

faults:
  shaders:
    a wide row loses its last blocks: {<<: *rms, in: void main(, at: rms_norm(10);, put: "rms_norm(ON ? 9 : 10);"}
    the norm's scale passes through F16: {<<: *rms, at: inversesqrt(mean + FLOAT_TYPE(p.param1)), put: "(ON ? unpackHalf2x16(packHalf2x16(vec2($0))).x : $0)"}
    the variance keeps the mean: {<<: *norm, at: "- mean * mean", put: "- (ON ? 0.0 : mean * mean)"}
    swapped halves are not swapped: {<<: *glu, at: p.mode == 0, put: $0 || (ON && p.mode == 1)}
    planes and batches of rows change places: {<<: *rows, at: gid_z / p.ne12, put: "ON ? gid_z % p.ne11 : $0"}
    YaRN does not scale: {<<: *rope, at: mscale *= 1.0f, put: if (!ON) $0}
    the softmax forgets its sink: {<<: *softmax, at: if (p.has_sinks != 0, put: $0 && !ON}
    the softmax reads one mask for all sequences: {<<: *softmax, at: i03 % p.ne13, put: "ON ? 0 : $0"}
    an expert's bias has the width for its stride: {<<: *by_id, at: p.s11;, put: "(ON ? p.ne0 : p.s11);"}
    split attention does not rescale for a sink: {<<: *split, at: O *= ms;, put: if (!ON) $0}
    Q6_K drops the blocks that are left over: {<<: *q6, at: num_blocks_per_row = p.ncols / QUANT_K, put: "$0 - (ON && p.ncols > 1024 ? (p.ncols / QUANT_K) % 2 : 0)"}
    Q8_0 is rounded down: {<<: *quantize, at: round(x0), put: "ON ? floor(x0) : $0"}
  fused shaders:
    a fused norm adds the first row to all: {<<: *rms, in: "data_b[b_offset + col]));", at: "data_c[d_offset + col]", put: "data_c[(ON ? 0 : d_offset) + col]"}
    a norm that is fused with rope has no weight: {<<: *rms, at: "if (do_multiply) {", put: "if (do_multiply && !ON) {"}
    a fused rope stores by token and not by cell: {<<: *rope, in: void rope_norm(, at: "rope_data_i[i2].x", put: "(ON ? i2 : $0)"}
    a long sum drops its last term: {<<: *adds, at: s < num_srcs, put: "$0 - (ON && num_srcs > 4 ? 1 : 0)"}
    a fused convolution has one bias: {<<: *conv, at: "bias[i1]", put: "bias[ON ? 0 : i1]"}
    the experts' weights are not normalized: {<<: *experts, at: if (with_norm != 0, put: $0 && !ON}
    a fused product adds its first bias twice: {<<: *vector, at: "data_fuse1[j*p.batch_stride_d + d_offset + first_row + n]", put: "ON ? data_fuse0[j*p.batch_stride_d + d_offset + first_row + n] : $0"}
    fused experts all get the first one's bias: {<<: *vector, at: expert_id*p.stride_d + first_row, put: "(ON ? 0 : expert_id)*p.stride_d + first_row"}
  host code:
    the second ALiBi slope is the first: {<<: *host, at: max_bias / 2.0f, put: "ON ? max_bias : $0"}
    a wide softmax loses its last group: {<<: *host, at: "CEIL_DIV(ncols, elems_per_wg)", put: "ON ? ncols / elems_per_wg : $0"}
    SCALE has no bias: {<<: *host, in: void ggml_vk_scale(, at: "ggml_get_op_params_f32(dst, 1)", put: "ON ? 0 : $0"}
    a partial rope takes its angles from the whole head: {<<: *host, in: vk_op_rope_push_constants ggml_vk_make_rope_constants(, at: "-2.0f/n_dims", put: "-2.0f/(ON ? src0->ne[0] : n_dims)"}
