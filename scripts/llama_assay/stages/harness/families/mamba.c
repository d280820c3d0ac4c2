// The convolution and the scan of Mamba and Mamba-2.
#include "family.h"

FAMILY(convolution, "SSM_CONV", 10) {
    int64_t taps = size("taps", 1, 10), channels = size("channels", 1, 4100), tokens = size("tokens", 1, 300), sequences = few("sequences", 1, 4);
    Tensor x = input("x", DENSE, GGML_TYPE_F32, taps - 1 + tokens, channels, sequences, 1);
    return ggml_ssm_conv(ctx, x, input("kernel", DENSE, GGML_TYPE_F32, taps, channels, 1, 1));
}

#ifdef SCANS_BY_IDS
FAMILY(scan, "SSM_SCAN", 20) {
    bool is_first = flag("mamba_1", 35);
    int64_t state = size("state", 1, 260), width = is_first ? 1 : size("head", 1, 130), groups = few("groups", 1, 8), heads = groups * size("heads_of_a_group", 1, 40);
    int64_t tokens = size("tokens", 1, 300), sequences = few("sequences", 1, 4), slots = sequences + few("spare_states", 0, 3);
    costs((is_first ? 60.0 : 6.0) * state * width * heads * tokens * sequences);
    Tensor s = input("s", DENSE, GGML_TYPE_F32, state, width, heads, slots), x = input("x", DENSE " spaced", GGML_TYPE_F32, width, heads, tokens, sequences);
    Tensor dt = between(input("dt", DENSE, GGML_TYPE_F32, heads, tokens, sequences, 1), -4, real("longest_step", "1 1 25 100"));
    Tensor a = between(input("a", DENSE, GGML_TYPE_F32, is_first ? state : 1, heads, 1, 1), -2, -0.01);
    Tensor b = input("b", DENSE " spaced", GGML_TYPE_F32, state, groups, tokens, sequences), c = input("c", DENSE " spaced", GGML_TYPE_F32, state, groups, tokens, sequences);
    Tensor ids = distinct_indices(input("ids", PLAIN, GGML_TYPE_I32, sequences, 1, 1, 1), slots, false);
#ifdef KEEPS_SCANNED_STATES
    return ggml_ssm_scan(ctx, s, x, dt, a, b, c, ids, is_first ? 1 : few("kept_states", 1, tokens < 4 ? tokens : 4));
#else
    return ggml_ssm_scan(ctx, s, x, dt, a, b, c, ids);
#endif
}
#endif
