//! The trees of each backend, against the rules in `tree` as the reference backend applies them.

use crate::backend::{Job, JobFeatures, Leaves, Level, Search};
use crate::conformance::tables::Table;
use crate::data::{Bins, Cuts};
use crate::loss::{Calibration, MarginSummary};
use crate::random::{hash, uniform};
use crate::train::grow_tree;
use crate::tree::{
    Condition, Constraints, FeatureConstraints, Node, NodeLimits, Randomness, Sampling, Split, SplitRules, Tree,
};
use crate::{Backend, Loss, Params, Threads, Trainer};

const RULES: SplitRules = SplitRules {
    reg_lambda: 1.0,
    reg_alpha: 0.0,
    gamma: 0.0,
    min_child_weight: 1.0,
    max_delta_step: 0.0,
    learning_rate: 0.3,
};
const FREE: SplitRules = SplitRules { reg_lambda: 0.01, min_child_weight: 0.0, gamma: 1e-3, ..RULES };

/// A table with its bins.
pub struct Binned(Table, Bins);

impl Binned {
    pub fn new(table: Table, max_bin: usize) -> Self {
        let cuts = Cuts::find(&table.matrix(), table.weights.as_deref(), &table.schema, max_bin, Threads::ONE).unwrap();
        let bins = Bins::new(&table.matrix(), cuts, Threads::ONE).unwrap();
        Self(table, bins)
    }

    pub fn job(&self) -> Job<'_> {
        Job {
            features: JobFeatures::Binned(&self.1),
            labels: &self.0.labels,
            weights: self.0.weights.as_deref(),
            loss: Loss::default(),
            outputs: 1,
            base_margin: -0.6,
            start: None,
            leaf_limit: None,
            rules: RULES,
            max_depth: 5,
            sampling: Sampling::All,
            histogram_bytes: 16 << 20,
            threads: Threads::ONE,
        }
    }
}

/// Every third tree may use only some of the columns. From the fifth tree on, the nodes' choices are random, and from
/// the ninth on they are constrained.
fn limits(job: Job, round: u32) -> NodeLimits {
    let (cuts, random) = (job.features.cuts(), round.saturating_sub(3) as usize % 5);
    let shares = [[1.0; 3], [1.0, 1.0, 0.5], [1.0; 3], [0.9, 0.7, 0.6], [1.0, 0.4, 1.0]][random];
    let features = cuts.columns().last().map_or(1, |last| last.feature + 1);
    let mut limits = NodeLimits::new(round, cuts, features, Randomness { shares, extra_trees: random & 2 != 0 });
    limits.columns.iter_mut().step_by(2).for_each(|is_on| *is_on &= round % 3 != 2);
    if round >= 8 {
        let is_ordered = |feature| cuts.columns().iter().all(|one| one.feature != feature || !one.is_categorical());
        let direction = |feature| i8::from(is_ordered(feature)) * ((hash(round, feature as u32) % 3) as i8 - 1);
        let group = |group| (0..3).map(|at| hash(round + group, at) as usize % features).collect();
        let groups = (0..[0, 3, 40][round as usize % 3]).map(group).collect();
        let by_feature = FeatureConstraints { directions: (0..features).map(direction).collect(), groups };
        limits.constraints = Constraints::new(&by_feature, cuts).unwrap().into();
    }
    limits
}

/// The trees and the margins after them.
pub fn grow(backend: &Backend, job: Job, trees: u32) -> (Vec<Tree>, Vec<f32>) {
    let mut grower = backend.grower(job).unwrap();
    let tree = |round| grow_tree(&mut *grower, &job, hash(9, round), &limits(job, round)).unwrap();
    ((0..trees).map(tree).collect(), grower.margins().unwrap().into())
}

fn is_near(found: f64, expected: f64, relative: f64, absolute: f64) -> bool {
    (found - expected).abs() <= relative * expected.abs() + absolute
}

/// The rows that a split sends left, and the others.
fn divide(job: Job, rows: &[usize], split: Split) -> (Vec<usize>, Vec<usize>) {
    let (bins, column) = (job.features.on_host().unwrap(), split.column as usize);
    rows.iter().partition(|&&row| split.goes_left(&bins.cuts().columns()[column], bins.column(column)[row]))
}

/// Has the reference follow the backend's trees, and checks every node on the way. Rounding may decide between two
/// different divisions of the rows that gain the same; any other difference fails. Returns the trees.
#[track_caller]
fn assert_like_the_reference(backend: &Backend, job: Job, trees: u32) -> Vec<Tree> {
    let ((found, margins), mut reference, mut ties) =
        (grow(backend, job, trees), Backend::reference().grower(job).unwrap(), 0);
    let counts = |&row: &usize| job.weights.is_none_or(|weights| weights[row] > 0.0);
    for (round, tree) in (0..).zip(&found) {
        reference.compute_gradients().unwrap();
        reference.open_root(hash(9, round), &limits(job, round)).unwrap();
        let (mut rows, mut open): (Vec<Vec<usize>>, _) = (vec![(0..margins.len()).filter(counts).collect()], 0..1);
        for depth in 0..job.max_depth {
            let level = Level { depth, is_last: false };
            let Search::Found(mut best) = reference.search_level(level).unwrap() else { panic!("it has no queue") };
            best.retain(|(_, split)| job.rules.allows_gain(split.gain));
            let made: Vec<_> = tree.splits().filter(|(node, _)| open.contains(node)).collect();
            assert!(made.iter().map(|made| made.0).eq(best.iter().map(|best| best.0)), "{made:?}, not {best:?}");
            for (&(node, split), &(_, best)) in made.iter().zip(&best) {
                let (left, right) = divide(job, &rows[node], split);
                assert!(is_near(split.gain, best.gain, 1e-3, 1e-5), "{split:?}, not {best:?}");
                if (Split { gain: best.gain, ..split }) != best {
                    let is_other_division = ![&left, &right].contains(&&divide(job, &rows[node], best).0);
                    assert!(is_other_division && is_near(split.gain, best.gain, 2e-5, 0.0), "{split:?}, not {best:?}");
                    ties += 1;
                }
                rows.extend([left, right]);
            }
            reference.apply_splits(level, &made).unwrap();
            open = open.end..rows.len();
        }
        let Leaves::Sums(true_sums) = reference.sum_leaves(tree).unwrap() else { panic!("it has no queue") };
        assert_eq!(tree.len(), true_sums.len(), "the tree is too deep");
        for (node, (true_sums, bounds)) in tree.iter().zip(true_sums) {
            if let Node::Leaf { sums, value } = *node {
                let same_sums =
                    (0..2).all(|at| is_near(sums[at], true_sums[at], 1e-4, 1e-4 * true_sums[1].abs() + 1e-6));
                let same_value = is_near(value.into(), job.rules.leaf_value(true_sums, bounds).into(), 1e-3, 1e-4);
                assert!(same_sums && same_value, "{node:?} should have the sums {true_sums:?}");
            }
        }
        reference.add_tree(tree).unwrap();
    }
    assert!(20 * ties <= splits(&found).count(), "{ties} ties are too many to be chance");
    assert!(margins == *reference.margins().unwrap());
    found
}

fn splits(trees: &[Tree]) -> impl Iterator<Item = Split> {
    trees.iter().flat_map(Tree::splits).map(|(_, split)| split)
}

pub fn grows_the_reference_trees(backend: &Backend) {
    let mixed = Binned::new(Table::mixed(14_000), 256);
    let trees = assert_like_the_reference(backend, mixed.job(), 4);
    let columns = mixed.1.cuts().columns();
    let kind = |split: Split| (columns[split.column as usize].is_categorical(), split.missing_left);
    for wanted in [(false, false), (false, true), (true, true)] {
        assert!(splits(&trees).any(|split| kind(split) == wanted), "the data should call for {wanted:?}");
    }
    // A feature in several columns; more columns than a tile has; and no weights.
    assert_like_the_reference(backend, Binned::new(Table::numeric(2500, 3, 0.1).weighted(), 1000).job(), 2);
    assert_like_the_reference(backend, Job { max_depth: 3, ..Binned::new(Table::numeric(7001, 41, 0.0), 64).job() }, 3);
}

pub fn follows_every_rule_of_splitting(backend: &Backend) {
    let mixed = Binned::new(Table::mixed(3000), 64);
    let base = Job { max_depth: 4, ..mixed.job() };
    let plain = grow(backend, base, 2).0;
    let rules = [
        SplitRules { reg_alpha: 3.0, ..RULES },
        SplitRules { max_delta_step: 0.7, ..RULES },
        SplitRules { gamma: 8.0, ..RULES },
        SplitRules { min_child_weight: 40.0, ..RULES },
        SplitRules { reg_lambda: 30.0, reg_alpha: 1.0, max_delta_step: 0.5, learning_rate: 1.0, ..RULES },
        SplitRules { reg_lambda: 1e300, ..RULES },
    ];
    for rules in rules {
        assert_ne!(assert_like_the_reference(backend, Job { rules, ..base }, 2), plain, "{rules:?} should matter");
    }
    // The positive rows' hessians are negative here. From some margins a child's cancel so nearly that rounding decides
    // whether it is allowed, and this is not one of them.
    let loss = Loss::new(2.0, 0.05).unwrap().with_hessian(crate::Hessian::Exact);
    assert!(assert_like_the_reference(backend, Job { loss, base_margin: -3.1, rules: FREE, ..base }, 1)[0].len() > 5);
}

pub fn samples_like_the_reference(backend: &Backend) {
    let mixed = Binned::new(Table::mixed(14_000), 32);
    for sampling in
        [Sampling::Uniform(0.6), Sampling::GradientBased(0.3), Sampling::GradientBased(0.97), Sampling::Uniform(1e-9)]
    {
        assert_like_the_reference(backend, Job { sampling, max_depth: 4, ..mixed.job() }, 2);
    }
    let small = Binned::new(Table::numeric(300, 4, 0.0).weighted(), 32);
    assert_like_the_reference(backend, Job { sampling: Sampling::GradientBased(0.5), ..small.job() }, 2);
}

pub fn draws_features_and_thresholds_like_the_reference(backend: &Backend) {
    for binned in [Binned::new(Table::mixed(2500), 256), Binned::new(Table::numeric(1500, 37, 0.0).weighted(), 300)] {
        assert_like_the_reference(backend, Job { max_depth: 4, ..binned.job() }, 8);
    }
}

pub fn keeps_constraints_like_the_reference(backend: &Backend) {
    let (mixed, wide) = (Binned::new(Table::mixed(1500), 64), Binned::new(Table::numeric(1000, 20, 0.0), 300));
    let rules = SplitRules { reg_alpha: 0.5, max_delta_step: 0.9, learning_rate: 0.05, ..RULES };
    assert_like_the_reference(backend, Job { max_depth: 4, rules, ..mixed.job() }, 14);
    let (rules, sampling) = (SplitRules { learning_rate: 0.05, ..RULES }, Sampling::GradientBased(0.6));
    assert_like_the_reference(backend, Job { max_depth: 4, rules, sampling, ..wide.job() }, 12);
}

pub fn breaks_ties_by_the_rules(backend: &Backend) {
    // The first feature parts 0, 1, 2 from 3, 4, 5. In each half the second has gaps, and missing values that go with
    // its low or its high end. The last two are a category with its mirror, and a copy of the first.
    let mut table = Table::numeric(1200, 4, 0.0).weighted();
    for (row, (cells, label)) in table.cells.chunks_mut(4).zip(&mut table.labels).enumerate() {
        let (half, level, category) = (row % 2, row / 2 % 3, row / 6 % 2);
        let value = [[0.0, 9.0, f32::NAN], [3.0, 6.0, f32::NAN]][half][level];
        let is_high = level == 1 || (level == 2 && half == 1);
        cells.copy_from_slice(&[half as f32, value, category as f32, half as f32]);
        *label = 0.6 * half as f32 + 0.25 * f32::from(is_high) + 0.1 * category as f32;
    }
    table.schema.categories.insert(2, [0, 1].map(crate::Label::Integer).into());
    let binned = Binned::new(table, 256);
    let trees = assert_like_the_reference(backend, Job { rules: FREE, max_depth: 3, ..binned.job() }, 1);
    let chosen: Vec<_> = splits(&trees).map(|split| (split.column, split.condition, split.missing_left)).collect();
    let by_threshold = [(0, 0, false), (1, 2, true), (1, 1, false)];
    let by_threshold = by_threshold.map(|(column, bin, left)| (column, Condition::Threshold(bin), left));
    assert_eq!(chosen, [&by_threshold[..], &[(2, Condition::candidate(true, 0), true); 4]].concat());
}

/// Soft labels that rise along the first feature make a balanced tree, with a level wider than the kernels' tables.
fn ramp(rows: usize) -> Binned {
    let mut table = Table::numeric(rows, 2, 0.0).weighted();
    for (row, (cells, label)) in (0..).zip(table.cells.chunks_mut(2).zip(&mut table.labels)) {
        cells.copy_from_slice(&[(row % 64) as f32, (row / 64 % 64) as f32]);
        *label = 0.5 * (cells[0] + cells[1] * 0.93) / 64.0;
    }
    Binned::new(table, 256)
}

pub fn grows_deep_trees(backend: &Backend) {
    let ramp = ramp(4096);
    let rules = SplitRules { reg_lambda: 0.0, gamma: 0.0, ..FREE };
    let job = Job { loss: Loss::new(0.0, 1.0).unwrap(), rules, max_depth: 12, ..ramp.job() };
    // Down to depth 8 the kernels keep a row's node in a byte.
    let depths = [(8, 510), (9, 1000), (12, 4000)].into_iter();
    for ((max_depth, least), sampling) in
        depths.flat_map(|depth| [(depth, Sampling::All), (depth, Sampling::GradientBased(0.9))])
    {
        let (trees, margins) = grow(backend, Job { sampling, max_depth, ..job }, 1);
        assert!(trees[0].len() > least, "only {} nodes", trees[0].len());
        assert_leaves_hold_their_rows(job, &trees[0], &margins);
    }

    // Along one feature, alternating labels can only be peeled off one at a time.
    let mut table = Table::numeric(240, 1, 0.0);
    (table.cells, table.labels) = (0..240).map(|row| (row as f32, (row % 2) as f32)).unzip();
    table.weights = Some((0..240).map(|row| 1.02_f32.powi(row)).collect());
    let comb = Binned::new(table, 256);
    let job = Job { rules: FREE, max_depth: 32, ..comb.job() };
    let tree = &assert_like_the_reference(backend, job, 1)[0];
    let mut depths = vec![0; tree.len()];
    for (at, node) in tree.iter().enumerate() {
        if let Node::Branch { left, .. } = *node {
            let below = depths[at] + 1;
            depths[left as usize..][..2].fill(below);
        }
    }
    assert_eq!(depths.last(), Some(&32));
}

/// Sends every row down a first tree by hand, and checks the leaves' sums and the rows' margins.
fn assert_leaves_hold_their_rows(job: Job, tree: &Tree, margins: &[f32]) {
    let (bins, mut hessians) = (job.features.on_host().unwrap(), vec![0.0; tree.len()]);
    for (row, &margin) in margins.iter().enumerate() {
        let mut at = 0;
        while let Node::Branch { split, left } = tree[at] {
            let column = split.column as usize;
            at =
                left as usize + usize::from(!split.goes_left(&bins.cuts().columns()[column], bins.column(column)[row]));
        }
        assert!(matches!(tree[at], Node::Leaf { value, .. } if margin == job.base_margin + value));
        let weight = job.weights.map_or(1.0, |weights| weights[row]);
        hessians[at] += f64::from(weight) * job.loss.row(job.base_margin.into(), job.labels[row].into()).hess;
    }
    for (node, expected) in tree.iter().zip(hessians) {
        assert!(!matches!(node, Node::Leaf { sums, .. } if !is_near(sums[1], expected, 1e-5, 0.0)), "{node:?}");
    }
}

pub fn grows_stumps_without_columns(backend: &Backend) {
    let mut table = Table::numeric(500, 2, 0.0);
    let varied = Binned::new(table.clone(), 256);
    table.cells.fill(1.0);
    let constant = Binned::new(table, 256);
    assert!(constant.1.cuts().columns().is_empty());
    let unsplittable = Job { rules: SplitRules { gamma: 1e9, ..RULES }, ..varied.job() };
    for job in [constant.job(), Job { max_depth: 0, ..varied.job() }, unsplittable] {
        for sampling in [Sampling::All, Sampling::Uniform(0.5), Sampling::GradientBased(0.5)] {
            assert!(assert_like_the_reference(backend, Job { sampling, ..job }, 2).iter().all(|tree| tree.len() == 1));
        }
    }
}

pub fn is_unmoved_by_the_histogram_cap(backend: &Backend) {
    let binned = Binned::new(Table::numeric(13_000, 5, 0.1), 64);
    let job = Job { max_depth: 6, ..binned.job() };
    let roomy = grow(backend, job, 2);
    assert!(roomy.0[0].len() > 60);
    for nodes in [0, 3, 13] {
        assert!(grow(backend, Job { histogram_bytes: nodes * 5 * 4096, ..job }, 2) == roomy, "room for {nodes} nodes");
    }
}

pub fn gives_the_same_bits_at_any_thread_count(backend: &Backend) {
    let binned = Binned::new(Table::numeric(40_000, 4, 0.1), 256);
    for sampling in [Sampling::All, Sampling::GradientBased(0.2)] {
        let run = |threads| {
            grow(backend, Job { sampling, threads: Threads::from_jobs(Some(threads)), max_depth: 4, ..binned.job() }, 2)
        };
        let first = run(1);
        assert!(run(2) == first && run(5) == first);
    }
}

pub fn keeps_the_margins_of_its_model(backend: &Backend) {
    let table = Table::mixed(2000);
    let data = table.dataset(table.matrix());
    let params = Params {
        n_estimators: 2,
        max_depth: 4,
        learning_rate: RULES.learning_rate,
        calibration: crate::CalibrationMethod::None,
        ..Params::default()
    };
    let model = Trainer::new(&params).backend(backend.clone()).fit(&data).unwrap().model;
    let predicted = model.margins(data.features()).unwrap();
    let binned = Binned::new(table.clone(), 256);
    assert!(grow(backend, Job { base_margin: model.base_margin(), max_depth: 4, ..binned.job() }, 2).1 == predicted);
}

pub fn samples_by_gradient_without_bias(backend: &Backend) {
    // One split is possible, and its gain comes from the sample's sums alone.
    let mut table = Table::numeric(6000, 1, 0.0).weighted();
    for (row, (cell, label)) in (0..).zip(table.cells.iter_mut().zip(&mut table.labels)) {
        (*cell, *label) = ((row % 2) as f32, f32::from(uniform(5, row) < [0.01, 0.3][row as usize % 2]));
    }
    let binned = Binned::new(table, 256);
    let job =
        Job { max_depth: 1, base_margin: -1.5, rules: SplitRules { learning_rate: 0.0, ..RULES }, ..binned.job() };
    let gains = |sampling, trees| {
        let job = Job { sampling, ..job };
        let mut grower = backend.grower(job).unwrap();
        let trees: Vec<Tree> =
            (0..trees).map(|seed| grow_tree(&mut *grower, &job, hash(6, seed), &limits(job, 0)).unwrap()).collect();
        (splits(&trees).map(|split| split.gain).collect::<Vec<_>>(), trees[0][1])
    };
    let ((exact, exact_leaf), (sampled, leaf)) = (gains(Sampling::All, 1), gains(Sampling::GradientBased(0.15), 60));
    let mean = sampled.iter().sum::<f64>() / 60.0;
    assert!(sampled.iter().any(|&gain| !is_near(gain, exact[0], 0.02, 0.0)), "the sample should vary");
    assert!(is_near(mean, exact[0], 0.03, 0.0), "the mean gain is {mean}, not {exact:?}");
    assert_eq!(leaf, exact_leaf, "leaves come from all rows");
}

pub fn ignores_rows_of_no_weight(backend: &Backend) {
    let mut table = Table::mixed(2000);
    let first = grow(backend, Binned::new(table.clone(), 64).job(), 2).0;
    for row in (0..2000).step_by(23) {
        (table.labels[row], table.cells[9 * row]) = (1.0 - table.labels[row], 77.0);
    }
    assert_eq!(grow(backend, Binned::new(table, 64).job(), 2).0, first);
}

pub fn summarises_margins_like_the_host(backend: &Backend) {
    let (plain, weighted) = (Binned::new(Table::numeric(9001, 3, 0.0), 32), Binned::new(Table::mixed(3003), 32));
    // The last starts beyond the outermost bin.
    for job in [plain.job(), weighted.job(), Job { base_margin: -12.0, ..plain.job() }] {
        let mut grower = backend.grower(job).unwrap();
        for round in 0..3 {
            grow_tree(&mut *grower, &job, round, &limits(job, 0)).unwrap();
            let expected = MarginSummary::new(&job.loss, &grower.margins().unwrap(), job.weights, Threads::ONE);
            let [found, expected] = [grower.summarise_margins(&job).unwrap(), expected]
                .map(|summary| Calibration::fit(&job.loss, &summary, 0.15));
            let agrees = is_near(found.slope, expected.slope, 1e-5, 0.0)
                && is_near(found.intercept, expected.intercept, 1e-5, 1e-4);
            assert!(agrees, "{found:?}, not {expected:?}");
        }
    }
}

/// The search offers one category at a time, so the sets are put in by hand. The second splits a node that is a list.
#[test]
fn the_cpu_routes_rows_by_any_set_of_categories() {
    let binned = Binned::new(Table::mixed(9000), 16);
    let column = binned.1.cuts().columns().iter().position(|column| column.feature == 7).unwrap() as u32;
    let set = |bins: &[u8], missing_left| Split {
        column,
        condition: Condition::Categories(bins.iter().copied().collect()),
        missing_left,
        gain: 1.0,
    };
    let margins = |backend: &Backend| {
        let (job, mut tree) = (Job { rules: FREE, ..binned.job() }, Tree::default());
        let mut grower = backend.grower(job).unwrap();
        grower.compute_gradients().and_then(|()| grower.open_root(0, &limits(job, 0))).unwrap();
        let levels =
            [vec![(0, set(&[1, 70, 130, 253], true))], vec![(1, set(&[7, 9], false)), (2, set(&[1, 130], true))]];
        for (depth, splits) in levels.iter().enumerate() {
            let level = Level { depth, is_last: depth == 1 };
            grower.search_level(level).and_then(|_| grower.apply_splits(level, splits)).unwrap();
            splits.iter().for_each(|&(node, split)| tree.split(node, split));
        }
        grower
            .add_tree(&tree.with_leaves(|leaf| ([0.0; 2], leaf as f32)))
            .and_then(|()| grower.margins().map(Vec::from))
            .unwrap()
    };
    let expected = margins(&Backend::reference());
    assert!((3..7).all(|leaf| expected.contains(&(leaf as f32 - 0.6))));
    assert!(Backend::cpu_levels().iter().all(|backend| margins(backend) == expected));
}
