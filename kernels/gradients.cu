// The loss of each row: its value, its derivatives and its probability. A thread takes whole rows.
#include "common.cuh"

constexpr float MARGIN_LIMIT = 110, MAX_WEIGHT = 1e18f;

// The parts of sigmoid(size) and sigmoid(-size). None comes from a difference, so both tails keep their accuracy.
struct Tails {
    float size, e, log_over_e, log;

    __device__ explicit Tails(float margin) : size(fminf(fabsf(margin), MARGIN_LIMIT)), e(__expf(-size)) {
        // ln(1 + e) = 2 atanh(s), and s is at most 1/3.
        float half = __fdividef(1, 2 + e), s = e * half, z = s * s;
        float rest = 1.f / 7 + z * (1.f / 9 + z * (1.f / 11 + z * (1.f / 13)));
        float series = 1 + z * (1.f / 3 + z * (1.f / 5 + z * rest));
        log_over_e = 2 * half * series;
        log = e * log_over_e;
    }
};

// One class's pull and hessian. `agrees` says whether the margin is on that class's side.
__device__ inline float2 term(const LossArgs& loss, const Tails& tails, bool agrees) {
    float gamma = loss.gamma, big = __fdividef(1, 1 + tails.e), small = tails.e * big;
    float ln_big = -tails.log, ln_small = -tails.size - tails.log;
    float t = agrees ? big : small, q = agrees ? small : big;
    float ln_t = agrees ? ln_big : ln_small, power = __expf(gamma * (agrees ? ln_small : ln_big));
    float pull = power * (q - gamma * t * ln_t);
    float exact = t * power * (gamma * ln_t * (q - gamma * t) + (2 * gamma + 1) * q);
    return {pull, loss.exact ? exact : fmaxf(exact, pull * t)};
}

// Rounds off `SPARE_BITS`.
__device__ inline float shorten(float value) { return __uint_as_float((__float_as_uint(value) + 8) & ~15u); }

__device__ inline float2 derivatives(const LossArgs& loss, float margin, float label, float weight) {
    Tails tails(margin);
    bool positive = label > 0;
    float share = positive ? loss.alpha * label : 1;
    float2 own = term(loss, tails, positive == (margin >= 0));
    float grad = (positive ? -share : share) * own.x, hess = share * own.y;
    // Only a soft label pays for the second term.
    if (positive && label < 1) {
        float2 other = term(loss, tails, margin < 0);
        grad += (1 - label) * other.x;
        hess += (1 - label) * other.y;
    }
    return {shorten(grad) * weight, shorten(hess) * weight};
}

__device__ inline float value(const LossArgs& loss, float margin, float label, float weight) {
    Tails tails(margin);
    float agreeing = __expf(-loss.gamma * (tails.size + tails.log)) * tails.log;
    float missing = __expf(-loss.gamma * tails.log) * (fminf(fabsf(margin), F32_MAX) + tails.log);
    float up = weight * loss.alpha * label, down = weight * (1 - label);
    return fminf(margin >= 0 ? up * agreeing + down * missing : up * missing + down * agreeing, F32_MAX);
}

__device__ inline float probability(const LossArgs& loss, float margin) {
    Tails tails(margin);
    // The ratio of the two classes' pulls, the weaker over the stronger.
    float odds = __expf(-(loss.gamma + 1) * tails.size) * (1 + loss.gamma * tails.log_over_e) /
                 (1 + loss.gamma * tails.e * (tails.size + tails.log));
    return (margin >= 0 ? 1 : odds) / (1 + odds);
}

// Applies `compute` to every row, four to a 16-byte access where the arrays are aligned, and reports bad values.
// An output may be one of the inputs.
template <class Compute>
__device__ inline void map_rows(u32 rows, const float* margins, const float* labels, const float* weights,
                                float* first, float* second, u32* invalid, Compute compute) {
    bool valid = true;
    auto checked = [&](float margin, float label, float weight) {
        valid &= (margin == margin) & (label >= 0) & (label <= 1) & (weight >= 0) & (weight <= MAX_WEIGHT);
        return compute(margin, label, weight);
    };
    bool aligned = (u64(margins) | u64(labels) | u64(weights) | u64(first) | u64(second)) % 16 == 0;
    u32 quads = aligned ? rows / 4 : 0;
    for (u32 at = thread_index(); at < quads; at += thread_count()) {
        auto load = [at](const float* array) {
            return array ? reinterpret_cast<const float4*>(array)[at] : float4{1, 1, 1, 1};
        };
        float4 m = load(margins), y = load(labels), w = load(weights);
        float2 a = checked(m.x, y.x, w.x), b = checked(m.y, y.y, w.y);
        float2 c = checked(m.z, y.z, w.z), d = checked(m.w, y.w, w.w);
        reinterpret_cast<float4*>(first)[at] = {a.x, b.x, c.x, d.x};
        if (second) reinterpret_cast<float4*>(second)[at] = {a.y, b.y, c.y, d.y};
    }
    for (u32 row = 4 * quads + thread_index(); row < rows; row += thread_count()) {
        float2 result = checked(margins[row], labels ? labels[row] : 1, weights ? weights[row] : 1);
        first[row] = result.x;
        if (second) second[row] = result.y;
    }
    if (!valid) atomicMax(invalid, 1u);
}

KERNEL(THREADS) loss_gradients(Args args, const float* margins, const float* labels, const float* weights,
                               float* output, float* second_output, u32* invalid) {
    map_rows(args.shard.rows, margins, labels, weights, output, second_output, invalid,
             [&](float margin, float label, float weight) { return derivatives(args.loss, margin, label, weight); });
}

KERNEL(THREADS) loss_values(Args args, const float* margins, const float* labels, const float* weights, float* output,
                            u32* invalid) {
    map_rows(args.shard.rows, margins, labels, weights, output, nullptr, invalid,
             [&](float margin, float label, float weight) {
                 return float2{value(args.loss, margin, label, weight), 0};
             });
}

KERNEL(THREADS) loss_probabilities(Args args, const float* margins, float* output, u32* invalid) {
    map_rows(args.shard.rows, margins, nullptr, nullptr, output, nullptr, invalid,
             [&](float margin, float, float) { return float2{probability(args.loss, margin), 0}; });
}

// In one pass: adds the finished tree, if any, to the margins, and finds the next tree's gradients and their largest.
KERNEL(THREADS) tree_gradients(Args args, const Node* __restrict__ nodes, const u8* __restrict__ by_column,
                               const u32* __restrict__ node_of, float* __restrict__ margins,
                               const float* __restrict__ labels, const float* __restrict__ weights,
                               float2* __restrict__ reals, Tally* __restrict__ tally) {
    float2 most = {0, 0};
    for (u32 row = thread_index(); row < args.shard.rows; row += thread_count()) {
        float margin = margins[row], label = labels[row], weight = weights ? weights[row] : 1;
        if (args.level.walk != 0) {
            u32 start = args.level.walk == FROM_LAST_NODE ? node_of[row] : 0;
            margin += nodes[leaf_below(args.shard, nodes, by_column, start, row)].number;
            margins[row] = margin;
        }
        float2 pair = derivatives(args.loss, margin, label, weight);
        reals[row] = pair;
        most = larger_magnitudes(most, pair);
    }
    raise_largest(tally->largest, most);
}
