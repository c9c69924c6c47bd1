//! Counter-based random numbers: the same on every device and at any thread count.

/// Odd constants of the hash, which the kernels and shaders share.
pub(crate) const MULTIPLIERS: [u32; 3] = [0x9E37_79B9, 0x7FEB_352D, 0x846C_A68B];

/// 32 well-mixed bits for item `index` of the sequence `seed`.
#[inline(always)]
pub fn hash(seed: u32, index: u32) -> u32 {
    let mut x = index.wrapping_mul(MULTIPLIERS[0]).wrapping_add(seed);
    x = (x ^ (x >> 16)).wrapping_mul(MULTIPLIERS[1]);
    x = (x ^ (x >> 15)).wrapping_mul(MULTIPLIERS[2]);
    x ^ (x >> 16)
}

/// A uniform draw from [0, 1), in steps of 2^-24.
#[inline(always)]
pub fn uniform(seed: u32, index: u32) -> f32 {
    (hash(seed, index) >> 8) as f32 / 16_777_216.0
}

/// The seed of sequence number `stream` under a user's `random_state`.
pub(crate) fn seed(random_state: u64, stream: u32) -> u32 {
    hash(hash(hash(1, (random_state >> 32) as u32), random_state as u32), stream)
}

/// `0..count` in a random order.
pub(crate) fn permutation(seed: u32, count: usize) -> Vec<u32> {
    let mut order: Vec<u32> = (0..count as u32).collect();
    for last in (1..count).rev() {
        order.swap(last, ((u64::from(hash(seed, last as u32)) * (last as u64 + 1)) >> 32) as usize);
    }
    order
}

/// Where item `index` of `count` goes in the random order `seed`, in constant time.
pub(crate) fn shuffled(seed: u32, index: u32, count: u32) -> u32 {
    let bits = (count | 2).ilog2() + 1;
    let mask = u32::MAX >> (32 - bits);
    // Every step can be undone, so this is an order of a power of two. It is followed until it is back in range.
    let step = |x: u32, round: u32| {
        let x = x.wrapping_mul(hash(seed, round) | 1).wrapping_add(hash(seed, round) >> 11) & mask;
        x ^ (x >> (bits / 2))
    };
    let mut place = (0..3).fold(index, step);
    while place >= count {
        place = (0..3).fold(place, step);
    }
    (place + hash(seed, 3) % count) % count
}

/// `wanted` ascending positions in `0..count` (all, if there are fewer): one at random from each equal stretch, so
/// that neither sorted nor periodic data misleads.
pub(crate) fn spread(seed: u32, count: usize, wanted: usize) -> impl ExactSizeIterator<Item = usize> {
    let wanted = wanted.min(count);
    (0..wanted).map(move |at| {
        let (start, end) = (at * count / wanted, (at + 1) * count / wanted);
        start + hash(seed, at as u32) as usize % (end - start)
    })
}

/// The cap at which the values, each counted as `min(value / cap, 1)`, add up to `share`; 0 if too few are positive.
pub(crate) fn cap_for_share(values: &[f32], share: f64) -> f64 {
    // Newton's method on a piecewise linear function: the cap only falls, and settles in a few steps.
    let (mut cap, mut capped_before) = (f64::INFINITY, usize::MAX);
    for _ in 0..32 {
        let (mut below, mut capped, limit) = ([0.0_f64; 8], 0, cap as f32);
        for group in values.chunks(8) {
            for (below, &value) in below.iter_mut().zip(group) {
                *below += f64::from(if value < limit { value } else { 0.0 });
                capped += usize::from(value >= limit);
            }
        }
        if capped == capped_before || capped as f64 >= share {
            break;
        }
        (cap, capped_before) = (below.iter().sum::<f64>() / (share - capped as f64), capped);
    }
    cap
}
