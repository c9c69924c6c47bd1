// Makes the copy of the bins by columns.

// Copies the tiles into columns. A thread turns four rows of sixteen bins.
@compute @workgroup_size(THREADS)
fn transpose_bins(place: Place) {
    let quads = args.shard.pitch / 4u;
    let halves = (args.shard.columns + 15u) / 16u;
    for (var at = thread_index(place); at < quads * halves; at += thread_count(place)) {
        let half = at / quads;
        let source = 2u * (half / 2u * args.shard.pitch + at % quads * 4u) + half % 2u;
        let rows = array(tiles[source], tiles[source + 2u], tiles[source + 4u], tiles[source + 6u]);
        for (var column = 0u; column < min(16u, args.shard.columns - 16u * half); column++) {
            let word = column / 4u;
            let words = vec4(rows[0][word], rows[1][word], rows[2][word], rows[3][word]);
            let bins = ((words >> vec4(8u * (column % 4u))) & vec4(255u)) << vec4(0u, 8u, 16u, 24u);
            by_column[(16u * half + column) * quads + at % quads] = bins.x | bins.y | bins.z | bins.w;
        }
    }
}
