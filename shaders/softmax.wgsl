// The softmax focal loss of more than two classes, and what lets their trees take turns. A thread takes whole rows.

fn place_of(row: u32, at: u32) -> u32 { return row * args.loss.row_stride + at * args.loss.class_stride; }

// Compilers may assume that no float is infinite, so a margin is limited by its bits.
fn margin_at(row: u32, at: u32) -> f32 {
    let bits = bitcast<u32>(margins[place_of(row, at)]);
    return bitcast<f32>((bits & 0x80000000u) | min(bits & 0x7fffffffu, bitcast<u32>(1e30f)));
}

fn term_of(gap: f32) -> f32 { return exp(max(gap, -MARGIN_LIMIT)); }

// No probability near 1 is taken from 1. The host has checked the inputs.
@compute @workgroup_size(THREADS)
fn softmax_gradients(place: Place) {
    let gamma = args.loss.gamma;
    for (var row = thread_index(place); row < args.shard.rows; row += thread_count(place)) {
        let label = u32(labels[row]);
        if label >= args.loss.classes { atomicMax(&invalid, 1u); }
        var top = 0u;
        for (var at = 1u; at < args.loss.classes; at++) {
            if margin_at(row, at) > margin_at(row, top) { top = at; }
        }
        let most = margin_at(row, top);
        var rest = 0.0;
        for (var at = 0u; at < args.loss.classes; at++) { rest += select(term_of(margin_at(row, at) - most), 0.0, at == top); }

        let share = 1.0 / (1.0 + rest);
        let gap = max(margin_at(row, label) - most, -MARGIN_LIMIT);
        let ln_p = gap - select(log(1.0 + rest), rest * log_1p_over(rest), rest <= 1.0);
        let p = exp(gap) * share;
        let q = max(select(1.0 - p, rest * share, label == top), 1e-30);
        let odds = min(p / q, 1.0);
        let power = term_of(gamma * select(log(q), -odds * log_1p_over(odds), p < 0.5));
        let ratio = -ln_p / q;
        let pull = power * (1.0 + gamma * p * ratio);
        let bend = gamma * p * power * (2.0 + ln_p + (gamma - 1.0) * p * ratio);
        for (var at = 0u; at < args.loss.classes; at++) {
            let chance = term_of(margin_at(row, at) - most) * share;
            let others = select(1.0 - chance, rest * share, at == top);
            let away = select(chance, -others, at == label);
            let first = pull * chance * others;
            let second = bend * away * (away / q);
            let hess = select(2.0 * (first + max(second, 0.0)), first + second, args.loss.exact != 0u);
            let pair = shorten(vec2(pull * away, hess)) * weight_at(row);
            output[place_of(row, at)] = pair.x;
            second_output[place_of(row, at)] = pair.y;
        }
    }
}

// Makes one class's gradients the next tree's, and finds their largest.
@compute @workgroup_size(THREADS)
fn take_gradients(place: Place) {
    var most = vec2(0u);
    for (var row = thread_index(place); row < args.shard.rows; row += thread_count(place)) {
        let pair = vec2(output[place_of(row, args.loss.turn)], second_output[place_of(row, args.loss.turn)]);
        reals[row] = pair;
        most = max(most, magnitudes(pair));
    }
    most = largest_in_block(place.thread, most);
    if place.thread < 2u { atomicMax(&tally.largest[place.thread], most[place.thread]); }
}

// Adds the finished tree to one class's margins.
@compute @workgroup_size(THREADS)
fn add_leaves(place: Place) {
    for (var row = thread_index(place); row < args.shard.rows; row += thread_count(place)) {
        margins[place_of(row, args.loss.turn)] += leaf_value(row);
    }
}
