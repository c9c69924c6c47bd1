// The softmax focal loss of more than two classes, and what lets their trees take turns. A thread takes whole rows.
#include "loss.cuh"
#include "walk.cuh"

// No probability near 1 is taken from 1. An output may not be the margins.
KERNEL(THREADS) softmax_gradients(Args args, const float* margins, const float* labels, const float* weights,
                                  float* output, float* second_output, u32* invalid) {
    const LossArgs& loss = args.loss;
    for (u32 row = thread_index(); row < args.shard.rows; row += thread_count()) {
        auto place = [&](u32 at) { return u64(row) * loss.row_stride + u64(at) * loss.class_stride; };
        auto margin = [&](u32 at) { return fminf(fmaxf(margins[place(at)], -1e30f), 1e30f); };
        float label = labels[row], weight = weights ? weights[row] : 1, most = -1e30f, own = 0;
        bool is_class = false, valid = (weight >= 0) & (weight <= MAX_WEIGHT);
        u32 top = 0;
        for (u32 at = 0; at < loss.classes; at++) {
            valid &= margins[place(at)] == margins[place(at)];
            if (margin(at) > most) most = margin(at), top = at;
            if (label == float(at)) own = margin(at), is_class = true;
        }
        if (!valid || !is_class) atomicMax(invalid, 1u);
        float rest = 0;
        for (u32 at = 0; at < loss.classes; at++) rest += at == top ? 0 : __expf(margin(at) - most);

        float inverse = 1 / (1 + rest), gap = fmaxf(own - most, -MARGIN_LIMIT), gamma = loss.gamma;
        float ln_p = gap - (rest <= 1 ? rest * log_1p_over(rest) : __logf(1 + rest)), p = __expf(gap) * inverse;
        float q = fmaxf(label == float(top) ? rest * inverse : 1 - p, 1e-30f);
        float power = __expf(gamma * (p < 0.5f ? -p / q * log_1p_over(p / q) : __logf(q))), ratio = -ln_p / q;
        float pull = power * (1 + gamma * p * ratio), bend = gamma * p * power * (2 + ln_p + (gamma - 1) * p * ratio);
        for (u32 at = 0; at < loss.classes; at++) {
            float chance = __expf(margin(at) - most) * inverse, others = at == top ? rest * inverse : 1 - chance;
            float away = label == float(at) ? -others : chance;
            float first = pull * chance * others, second = bend * away * (away / q);
            output[place(at)] = shorten(pull * away) * weight;
            second_output[place(at)] = shorten(loss.exact ? first + second : 2 * (first + fmaxf(second, 0))) * weight;
        }
    }
}

// Makes one class's gradients the next tree's, and finds their largest.
KERNEL(THREADS) take_gradients(Args args, const float* __restrict__ output, const float* __restrict__ second_output,
                               float2* __restrict__ reals, Tally* __restrict__ tally) {
    const u64 first = u64(args.loss.turn) * args.loss.class_stride;
    float2 most = {0, 0};
    for (u32 row = thread_index(); row < args.shard.rows; row += thread_count()) {
        float2 pair = {output[first + row], second_output[first + row]};
        reals[row] = pair;
        most = larger_magnitudes(most, pair);
    }
    raise_largest(tally->largest, most, shared<u32[2]>());
}

// Adds the finished tree to one class's margins, which are padded to whole quads.
KERNEL(THREADS) add_leaves(Args args, const Node* __restrict__ nodes, const u8* __restrict__ by_column,
                           const u32* __restrict__ node_of, float* __restrict__ margins) {
    float4* quads = reinterpret_cast<float4*>(margins + u64(args.loss.turn) * args.loss.class_stride);
    for (u32 quad = thread_index(); quad < (args.shard.rows + QUAD - 1) / QUAD; quad += thread_count()) {
        quads[quad] = plus_leaves(quads[quad], args, nodes, by_column, node_of, quad);
    }
}
