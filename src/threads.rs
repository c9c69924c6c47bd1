//! Worker threads that survive a fork and stay out of the way of small jobs.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Work is never divided for more threads than this, whatever `n_jobs` says.
const MAX_THREADS: usize = 1024;
/// The thread pools that are kept while nothing uses them.
const KEPT_POOLS: usize = 2;

/// A number of threads to spread work over. No result depends on it, and no more are started than there are cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads(usize);

impl Threads {
    /// The calling thread alone.
    pub const ONE: Self = Self(1);

    /// One thread for each core that this process may use.
    pub fn all() -> Self {
        static CORES: OnceLock<usize> = OnceLock::new();
        Self(*CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from)))
    }

    /// Reads `n_jobs`: none, 0 and -1 mean every core, -2 all but one, and so on.
    pub fn from_jobs(n_jobs: Option<i32>) -> Self {
        match n_jobs.unwrap_or(0) {
            count @ 1.. => Self((count as usize).min(MAX_THREADS)),
            spare => Self(Self::all().0.saturating_sub((spare.unsigned_abs() as usize).saturating_sub(1)).max(1)),
        }
    }

    /// How many threads these are.
    pub fn count(self) -> usize {
        self.0
    }

    /// These threads, or only the caller's when about `nanoseconds` of work would not repay waking them.
    pub fn for_work(self, nanoseconds: usize) -> Self {
        if nanoseconds < 100_000 { Self::ONE } else { self }
    }

    /// Runs `work` on one of the threads, so that the parallel steps inside it find the others awake.
    pub(crate) fn enter<R: Send>(self, work: impl FnOnce() -> R + Send) -> R {
        match self.pool() {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Applies `work` to every item, and returns the results in order.
    pub(crate) fn map<T: Send, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        self.map_with(items, || (), |(), item| work(item))
    }

    /// Like [`map`](Self::map), with scratch space that neighbouring items share.
    pub(crate) fn map_with<T: Send, R: Send, S>(
        self,
        items: impl IntoIterator<Item = T>,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> R + Sync,
    ) -> Vec<R> {
        let items: Vec<T> = items.into_iter().collect();
        match (items.len() > 1).then(|| self.pool()).flatten() {
            Some(pool) => {
                let run = items.len().div_ceil(16 * self.0);
                pool.install(|| items.into_par_iter().with_max_len(run).map_init(&scratch, &work).collect())
            }
            None => {
                let mut scratch = scratch();
                items.into_iter().map(|item| work(&mut scratch, item)).collect()
            }
        }
    }

    /// The pool of this size. Other pools end, and their threads with them, once newer ones have taken their place.
    fn pool(self) -> Option<Arc<ThreadPool>> {
        /// Each pool with the process that started it, the one used last at the end.
        static POOLS: Mutex<Vec<(u32, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
        let size = Some(self.0.min(Self::all().0)).filter(|&size| size > 1)?;
        let (process, mut pools) = (std::process::id(), POOLS.lock().unwrap_or_else(PoisonError::into_inner));
        // A forked child inherits pools but not their threads, so it can neither use them nor end them.
        pools.extract_if(.., |(owner, _)| *owner != process).for_each(std::mem::forget);
        let pool = match pools.iter().position(|(_, pool)| pool.current_num_threads() == size) {
            Some(at) => pools.remove(at).1,
            // Where the system refuses more threads, the caller's own does the work.
            None => ThreadPoolBuilder::new().num_threads(size).build().ok()?.into(),
        };
        pools.push((process, pool.clone()));
        let old = pools.len().saturating_sub(KEPT_POOLS);
        pools.extract_if(..old, |(_, pool)| Arc::strong_count(pool) == 1).for_each(drop);
        Some(pool)
    }
}

/// Buffers that are not in use. A thread gets the one that it gave back last, which is still in its core's cache.
pub(crate) struct Spares<T>(Vec<Mutex<Vec<T>>>);

impl<T> Spares<T> {
    pub fn new(threads: Threads) -> Self {
        Self((0..threads.0).map(|_| Mutex::default()).collect())
    }

    fn stack(&self, from_own: usize) -> MutexGuard<'_, Vec<T>> {
        let own = rayon::current_thread_index().unwrap_or(0);
        self.0[(own + from_own) % self.0.len()].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self) -> Option<T> {
        (0..self.0.len()).find_map(|from_own| self.stack(from_own).pop())
    }

    pub fn give(&self, spare: T) {
        self.stack(0).push(spare);
    }
}
