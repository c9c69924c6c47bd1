// What the metrics of src/metrics need of an evaluation set's rows.
#include "loss.cuh"
#include "totals.cuh"

constexpr u32 SUMS = 8, SHARED_RANKS = 2048;
// The log loss of a probability that is one f32 epsilon from 1, and from 0.
constexpr float LEAST_LOG_LOSS = 1.19209290e-7f, MOST_LOG_LOSS = 15.9423852f;

__device__ inline float log_odds_of(const Line& line, float margin) { return line.slope * margin + line.intercept; }

// Every kernel here must give a margin the same bits.
__device__ inline float sigmoid(float log_odds) {
    float e = __expf(-fabsf(log_odds));
    return (log_odds >= 0 ? 1 : e) / (1 + e);
}

// Each block writes the weighted sums of its rows: the loss, the log loss, the squared error, 1, and whether the row is
// a true negative, a false negative, a false positive and a true positive. They are added in a fixed order.
KERNEL(THREADS) sum_metrics(Args args, const float* __restrict__ margins, const float* __restrict__ labels,
                            const float* __restrict__ weights, double* __restrict__ output) {
    auto& near = shared<double[SUMS][THREADS]>();
    double sums[SUMS] = {};
    #pragma unroll 4
    for (u32 row = thread_index(); row < args.shard.rows; row += thread_count()) {
        float margin = margins[row], yes = labels[row], no = 1 - yes;
        double weight = weights ? weights[row] : 1;
        float log_odds = log_odds_of(args.line, margin), p = sigmoid(log_odds), log = Tails(log_odds).log;
        auto surprise = [&](float against) { return fminf(fmaxf(log + fmaxf(against, 0), LEAST_LOG_LOSS), MOST_LOG_LOSS); };
        bool is_flagged = p >= args.line.threshold;
        const float own[SUMS] = {
            value(args.loss, margin, yes, 1),
            yes * surprise(-log_odds) + no * surprise(log_odds),
            yes * (1 - p) * (1 - p) + no * p * p,
            1,
            is_flagged ? 0 : no,
            is_flagged ? 0 : yes,
            is_flagged ? no : 0,
            is_flagged ? yes : 0,
        };
        #pragma unroll
        for (u32 at = 0; at < SUMS; at++) sums[at] += weight * own[at];
    }
    #pragma unroll
    for (u32 at = 0; at < SUMS; at++) near[at][threadIdx.x] = sums[at];
    for (u32 half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        for (u32 at = 0; at < SUMS && threadIdx.x < half; at++) near[at][threadIdx.x] += near[at][threadIdx.x + half];
    }
    __syncthreads();
    if (threadIdx.x < SUMS) output[blockIdx.x * SUMS + threadIdx.x] = near[threadIdx.x][0];
}

KERNEL(THREADS) list_probabilities(Args args, const float* __restrict__ margins, const u32* __restrict__ list,
                                   float* __restrict__ scores) {
    for (u32 at = thread_index(); at < args.line.count; at += thread_count()) {
        scores[at] = sigmoid(log_odds_of(args.line, margins[list[at]]));
    }
}

// Adds each row's class weights to its place among the falling `scores`, as `Ranking::from_sums` takes them but
// backwards: most rows lie below nearly every score, and so in the places that shared memory holds.
KERNEL(THREADS) count_ranks(Args args, const float* __restrict__ margins, const float* __restrict__ labels,
                            const float* __restrict__ weights, const float* __restrict__ scores, Sums* totals) {
    Totals<SHARED_RANKS> sums(totals);
    const u32 count = args.line.count;
    for (u32 row = thread_index(); row < args.shard.rows; row += thread_count()) {
        float p = sigmoid(log_odds_of(args.line, margins[row])), label = labels[row], weight = weights ? weights[row] : 1;
        u32 above = 0;
        for (u32 high = count; above < high;) {
            u32 middle = above + (high - above) / 2;
            if (scores[middle] > p) above = middle + 1;
            else high = middle;
        }
        u32 place = 2 * (count - above) - (above < count && scores[above] == p);
        sums.add(place, to_fixed({weight * (1 - label), weight * label}, {args.line.scale[0], args.line.scale[1]}));
    }
    sums.finish();
}
