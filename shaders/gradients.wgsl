// The loss of each row: its value, its derivatives and its probability. A thread takes whole rows.
//
// Compilers may assume that no float is NaN, so values are checked by their bits.

const MAX_WEIGHT = 1e18f;

// The parts of sigmoid(size) and sigmoid(-size). None comes from a difference, so both tails keep their accuracy.
struct Tails { size: f32, e: f32, log_over_e: f32, log: f32 }

fn finite_size(margin: f32) -> f32 { return bitcast<f32>(min(bitcast<u32>(margin) & 0x7fffffffu, 0x7f7fffffu)); }

fn tails_of(margin: f32) -> Tails {
    let size = min(finite_size(margin), MARGIN_LIMIT);
    let e = exp(-size);
    let log_over_e = log_1p_over(e);
    return Tails(size, e, log_over_e, e * log_over_e);
}

fn gamma_of(positive: bool) -> f32 { return select(args.loss.gamma_negative, args.loss.gamma, positive); }

// One class's pull and hessian. `agrees` says whether the margin is on that class's side.
fn term(tails: Tails, gamma: f32, agrees: bool) -> vec2<f32> {
    let big = 1.0 / (1.0 + tails.e);
    let small = tails.e * big;
    let t = select(small, big, agrees);
    let q = select(big, small, agrees);
    let ln_t = -tails.log - select(tails.size, 0.0, agrees);
    let power = exp(-gamma * (tails.log + select(0.0, tails.size, agrees)));
    let pull = power * (q - gamma * t * ln_t);
    let exact = t * power * (gamma * ln_t * (q - gamma * t) + (2.0 * gamma + 1.0) * q);
    return vec2(pull, select(max(exact, pull * t), exact, args.loss.exact != 0u));
}

fn derivatives(margin: f32, label: f32, weight: f32) -> vec2<f32> {
    let tails = tails_of(margin);
    let positive = label > 0.0;
    let share = select(1.0, args.loss.alpha * label, positive);
    var pair = vec2(select(share, -share, positive), share) * term(tails, gamma_of(positive), positive == (margin >= 0.0));
    // Only a soft label pays for the second term.
    if positive && label < 1.0 { pair += (1.0 - label) * term(tails, gamma_of(false), margin < 0.0); }
    return shorten(pair) * weight;
}

fn value(margin: f32, label: f32, weight: f32) -> f32 {
    let tails = tails_of(margin);
    let agreeing = exp(-gamma_of(margin >= 0.0) * (tails.size + tails.log)) * tails.log;
    let missing = exp(-gamma_of(margin < 0.0) * tails.log) * (finite_size(margin) + tails.log);
    let shares = weight * vec2(args.loss.alpha * label, 1.0 - label);
    return finite_size(dot(select(shares.yx, shares, margin >= 0.0), vec2(agreeing, missing)));
}

fn probability(margin: f32) -> f32 {
    let tails = tails_of(margin);
    // The ratio of the two classes' pulls: that of the class that the margin favours, over the other's.
    let favoured = gamma_of(margin >= 0.0);
    let other = gamma_of(margin < 0.0);
    let power = min((other - favoured) * tails.log - (favoured + 1.0) * tails.size, 75.0);
    let odds = exp(power) * (1.0 + favoured * tails.log_over_e) / (1.0 + other * tails.e * (tails.size + tails.log));
    return select(odds, 1.0, margin >= 0.0) / (1.0 + odds);
}

fn checked_margin(row: u32) -> f32 {
    let margin = margins[row];
    if (bitcast<u32>(margin) & 0x7fffffffu) > 0x7f800000u { atomicMax(&invalid, 1u); }
    return margin;
}

fn checked(number: f32, most: f32) -> f32 {
    let bits = bitcast<u32>(number);
    if bits > bitcast<u32>(most) && bits != 0x80000000u { atomicMax(&invalid, 1u); }
    return number;
}

@compute @workgroup_size(THREADS)
fn loss_gradients(place: Place) {
    for (var row = thread_index(place); row < args.shard.rows; row += thread_count(place)) {
        let pair = derivatives(checked_margin(row), checked(labels[row], 1.0), checked(weight_at(row), MAX_WEIGHT));
        output[row] = pair.x;
        second_output[row] = pair.y;
    }
}

@compute @workgroup_size(THREADS)
fn loss_values(place: Place) {
    for (var row = thread_index(place); row < args.shard.rows; row += thread_count(place)) {
        output[row] = value(checked_margin(row), checked(labels[row], 1.0), checked(weight_at(row), MAX_WEIGHT));
    }
}

@compute @workgroup_size(THREADS)
fn loss_probabilities(place: Place) {
    for (var row = thread_index(place); row < args.shard.rows; row += thread_count(place)) {
        output[row] = probability(checked_margin(row));
    }
}

// In one pass: adds the finished tree, if any, to the margins, and finds the next tree's gradients and their largest.
@compute @workgroup_size(THREADS)
fn tree_gradients(place: Place) {
    var most = vec2(0u);
    for (var row = thread_index(place); row < args.shard.rows; row += thread_count(place)) {
        var margin = margins[row];
        if args.level.walk != 0u {
            margin += leaf_value(row);
            margins[row] = margin;
        }
        let pair = derivatives(margin, labels[row], weight_at(row));
        reals[row] = pair;
        most = max(most, magnitudes(pair));
    }
    most = largest_in_block(place.thread, most);
    if place.thread < 2u { atomicMax(&tally.largest[place.thread], most[place.thread]); }
}
