// Exact histograms of many nodes in one launch, and the subtraction of siblings.
//
// The nodes' row lists are laid end to end, once for each tile of 32 columns, and each block takes an equal stretch of
// that line. A thread holds one row's 32 bins. At step k it adds to bank `k XOR lane` of a shared `[bin][32]` table, so
// the lanes of a warp never meet in a bank, even on a constant column.
//
// The table holds the low 32 bits of each sum. Wraps are counted in a third word, or, on a card with too little shared
// memory for it, sent straight to the 64-bit sum.
#include "common.cuh"

constexpr u32 BUILDERS = 512;
// A bin has 32 gradient words, then 32 hessian words. The wrap counts follow all the bins.
constexpr u32 SUM_BYTES = BINS * 2 * TILE * 4, WRAP_BYTES = BINS * TILE * 4;
// A sum wraps, net, at most once in two rows, and its count has 16 bits with the sign.
constexpr u32 MOST_ROWS = 61440;
// Up to this many rows cost fewer global atomics than emptying the table does.
constexpr u32 FEW_ROWS = 128;
// The room that a node takes on the line besides its rows, so that many small nodes spread over the blocks.
constexpr u32 NODE_COST = 512;
constexpr u32 LEAST_STRETCH = 2048;

// Some rows of one node, in one tile.
struct Piece {
    const u32* list;
    u32 begin, end;
    const uint4* tile;
    u32 width;
    // In fixed point, or if `quantizes`, the bits of floats.
    const int2* pairs;
    bool quantizes;
    Quantizer quantize;
    Sums* sums;

    __device__ u32 row(u32 at) const { return list ? __ldg(list + at) : at; }
    __device__ int2 fixed(int2 pair) const {
        return quantizes ? quantize({__uint_as_float(pair.x), __uint_as_float(pair.y)}) : pair;
    }
    // A narrow tile takes fewer steps, and keeps copies of its columns in the other banks.
    __device__ u32 words() const { return width > 16 ? 8 : width > 8 ? 4 : width > 4 ? 2 : 1; }
    __device__ u32 column_of(u32 bank) const { return bank & (4 * words() - 1); }
};

// Has the sign bit set if adding `value` to `old` left the range of an int.
__device__ inline int wrapped(int old, int value) {
    int sum = int(u32(old) + u32(value));
    return (old ^ sum) & (value ^ sum);
}

// Reorders a half row so that word k is the one that was at `k XOR order`.
__device__ inline uint4 reorder(uint4 words, u32 order) {
    if (order & 1) words = {words.y, words.x, words.w, words.z};
    if (order & 2) words = {words.z, words.w, words.x, words.y};
    return words;
}

template <bool COUNTS_WRAPS> __device__ inline void add_rows(const Piece& piece, u8* table) {
    u32 lane = threadIdx.x % WARP, words = piece.words(), order = (lane / 4) & (words - 1);
    for (u32 at = piece.begin + threadIdx.x; at < piece.end; at += BUILDERS) {
        u64 row = piece.row(at);
        uint4 near = reorder(__ldg(piece.tile + 2 * row + order / 4), order);
        uint4 far = reorder(__ldg(piece.tile + 2 * row + (order / 4 ^ 1)), order);
        int2 pair = piece.fixed(__ldg(piece.pairs + row));
        int grad_step = pair.x < 0 ? -1 : 1, hess_step = pair.y < 0 ? -1 : 1;
        const u32 bins[8] = {near.x, near.y, near.z, near.w, far.x, far.y, far.z, far.w};
        #pragma unroll
        for (u32 word = 0; word < 8; word++) {
            if (word >= words) break;
            u32 places[4];
            int grad_wraps[4], hess_wraps[4], any = 0;
            #pragma unroll
            for (u32 byte = 0; byte < 4; byte++) {
                // The bin lands in the second byte, which makes it the offset of its 256 bytes of the table.
                u32 offset = __byte_perm(bins[word], 0, 0x4404 | (byte ^ lane % 4) << 4);
                places[byte] = offset ^ 4 * lane ^ 4 * (4 * word + byte);
                int* sums = reinterpret_cast<int*>(table + places[byte]);
                grad_wraps[byte] = wrapped(atomicAdd(sums, pair.x), pair.x);
                hess_wraps[byte] = wrapped(atomicAdd(sums + TILE, pair.y), pair.y);
                any |= grad_wraps[byte] | hess_wraps[byte];
            }
            if (any >= 0) continue;
            #pragma unroll
            for (u32 byte = 0; byte < 4; byte++) {
                int grad = (grad_wraps[byte] >> 31) & grad_step, hess = (hess_wraps[byte] >> 31) & hess_step;
                u32 bin = places[byte] / 256, bank = places[byte] % 256 / 4;
                if (COUNTS_WRAPS) {
                    int* counts = reinterpret_cast<int*>(table + SUM_BYTES) + bin * TILE + bank;
                    if (grad | hess) atomicAdd(counts, grad + hess * 65536);
                } else if (piece.column_of(bank) < piece.width) {
                    Sums carried = {grad * (1ll << 32), hess * (1ll << 32)};
                    atomic_add(piece.sums + piece.column_of(bank) * BINS + bin, carried);
                }
            }
        }
    }
}

// Adds the table to the 64-bit sums. Four neighbouring lanes fill one 32-byte sector: two bins of a column.
__device__ inline void empty_table(const Piece& piece, const u8* table, bool counts_wraps) {
    u32 part = threadIdx.x % 2, bank = threadIdx.x / 4 % TILE, column = piece.column_of(bank);
    if (column >= piece.width) return;
    for (u32 bin = threadIdx.x / 2 % 2 + threadIdx.x / 128 * 2; bin < BINS; bin += BUILDERS / 64) {
        int low = reinterpret_cast<const int*>(table)[(2 * bin + part) * TILE + bank];
        int both = counts_wraps ? reinterpret_cast<const int*>(table + SUM_BYTES)[bin * TILE + bank] : 0;
        int wraps = part == 0 ? short(both) : (both - short(both)) >> 16;
        atomic_add(reinterpret_cast<i64*>(piece.sums + column * BINS + bin) + part, low + wraps * (1ll << 32));
    }
}

__device__ inline void add_piece(const Piece& piece, u32 shared_bytes) {
    if (piece.end - piece.begin <= FEW_ROWS) {
        u32 column = threadIdx.x % TILE;
        for (u32 at = piece.begin + threadIdx.x / TILE; at < piece.end && column < piece.width; at += BUILDERS / TILE) {
            u64 row = piece.row(at);
            u32 bin = reinterpret_cast<const u8*>(piece.tile)[row * TILE + column];
            int2 pair = piece.fixed(piece.pairs[row]);
            atomic_add(piece.sums + column * BINS + bin, Sums{pair.x, pair.y});
        }
        return;
    }
    u8* table = launch_shared();
    bool counts_wraps = shared_bytes >= SUM_BYTES + WRAP_BYTES;
    for (u32 at = threadIdx.x; at < shared_bytes / 16; at += BUILDERS) reinterpret_cast<uint4*>(table)[at] = {};
    __syncthreads();
    if (counts_wraps) add_rows<true>(piece, table);
    else add_rows<false>(piece, table);
    __syncthreads();
    empty_table(piece, table, counts_wraps);
    __syncthreads();
}

// Adds the rows `list[starts[n]..starts[n + 1]]` to the histogram of node n of the batch.
KERNEL(BUILDERS, 2) build_histograms(Args args, const uint4* tiles, const int2* pairs, const u32* list,
                                     const u32* __restrict__ starts, const Tally* tally, Sums* histograms) {
    const u32 nodes = args.batch.nodes, columns = args.shard.columns;
    starts += args.batch.first_start;
    auto place_of = [&](u32 node) { return u64(starts[node] - starts[0]) + u64(node) * NODE_COST; };
    u64 length = place_of(nodes), line = length * ((columns + TILE - 1) / TILE);
    u64 stretch = max((line + gridDim.x - 1) / gridDim.x, u64(LEAST_STRETCH));
    for (u64 at = blockIdx.x * stretch, stop = min(at + stretch, line); at < stop;) {
        u32 tile = at / length, node = 0;
        u64 place = at % length;
        for (u32 above = nodes; above - node > 1;) {
            u32 middle = (node + above) / 2;
            if (place_of(middle) <= place) node = middle;
            else above = middle;
        }
        u64 from = place - place_of(node), count = starts[node + 1] - starts[node];
        u64 taken = min(min(count + NODE_COST - from, stop - at), u64(MOST_ROWS));
        at += taken;
        if (from >= count) continue;
        Piece piece = {
            args.shard.listed ? list : nullptr,
            u32(starts[node] + from),
            u32(starts[node] + min(from + taken, count)),
            tiles + u64(tile) * args.shard.pitch * 2,
            min(TILE, columns - tile * TILE),
            pairs,
            bool(args.batch.flags & QUANTIZES),
            Quantizer(args.draw, tally),
            histograms + (u64(args.batch.first_slot + node) * columns + tile * TILE) * BINS,
        };
        add_piece(piece, args.batch.shared_bytes);
    }
}

// Writes each sibling's histogram as its parent's less the child's. A block takes one column of one node at a time.
KERNEL(BINS) subtract_histograms(Args args, const Subtraction* subtractions, Sums* histograms,
                                 const Sums* other_histograms) {
    const u32 columns = args.shard.columns;
    const Sums* children = args.batch.flags & APART ? other_histograms : histograms;
    for (u32 item = blockIdx.x; item < args.batch.nodes * columns; item += gridDim.x) {
        Subtraction slots = subtractions[item / columns];
        auto cell = [&](u32 slot) { return (u64(slot) * columns + item % columns) * BINS + threadIdx.x; };
        if (slots.sibling == NONE) continue;
        histograms[cell(slots.sibling)] = histograms[cell(slots.parent)] - children[cell(slots.child)];
    }
}
