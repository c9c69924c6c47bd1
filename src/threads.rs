//! Worker threads that survive a fork and stay out of the way of small jobs.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// More threads than this are never started, whatever `n_jobs` says.
const MAX_THREADS: usize = 1024;

/// A number of threads to spread work over. No result depends on it.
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
    pub fn enter<R: Send>(self, work: impl FnOnce() -> R + Send) -> R {
        match self.pool() {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Applies `work` to every item, and returns the results in order.
    pub fn map<T: Send, R: Send>(self, items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
        self.map_with(items, || (), |(), item| work(item))
    }

    /// Like [`map`](Self::map), with scratch space that neighbouring items share.
    pub fn map_with<T: Send, R: Send, S>(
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

    /// A forked child inherits pools but not their threads, so pools are looked up by process too.
    fn pool(self) -> Option<&'static ThreadPool> {
        static POOLS: Mutex<Vec<(u32, &'static ThreadPool)>> = Mutex::new(Vec::new());
        if self.0 == 1 {
            return None;
        }
        let process = std::process::id();
        let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, pool)) = pools.iter().find(|(id, pool)| *id == process && pool.current_num_threads() == self.0)
        {
            return Some(pool);
        }
        // Where the system refuses more threads, the caller's own does the work.
        let pool = &*Box::leak(Box::new(ThreadPoolBuilder::new().num_threads(self.0).build().ok()?));
        pools.push((process, pool));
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
