//! The threads that read a run.
//!
//! On Lustre or GPFS a call takes about a millisecond, and many calls can wait side by side. With
//! one thread for each core, the cores would mostly stand idle. So probe times one call, and if
//! that is slow, it reads with more threads. No result depends on their number.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// The calls that wait at a time on a slow file system.
const IN_FLIGHT: usize = 64;
/// A file that is cached opens in a fiftieth of this.
const SLOW: Duration = Duration::from_micros(500);
/// Work that holds more than this at a time gets only one thread for each core.
const LARGE_BYTES: usize = 1 << 20;

/// Runs that are open together share their threads. A forked process has none of them.
static SHARED: Mutex<(u32, Weak<ThreadPool>)> = Mutex::new((0, Weak::new()));

thread_local! {
    /// Set in the threads for a slow file system: those that take over their large work.
    static CORES: OnceCell<Arc<ThreadPool>> = const { OnceCell::new() };
}

/// By default, the caller's own threads.
#[derive(Clone, Default)]
pub struct Crew(Option<Arc<ThreadPool>>);

impl Crew {
    /// For the file system that holds `path`.
    pub fn for_files_like(path: &Path) -> Self {
        let is_settled = rayon::current_num_threads() >= IN_FLIGHT
            || std::env::var_os("RAYON_NUM_THREADS").is_some();
        Self((!is_settled && is_slow(path)).then(shared_pool).flatten())
    }

    /// The larger of two crews.
    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.0.is_some() { self } else { other }
    }

    /// Does `work`, whose parallel parts then go to this crew.
    pub fn run<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.0 {
            Some(pool) if pool.current_thread_index().is_none() => hand_over(pool, work),
            _ => work(),
        }
    }
}

/// Does `work`, in which each thread holds `bytes`, so that a large crew cannot exhaust the memory.
pub fn holding<R: Send>(bytes: usize, work: impl FnOnce() -> R + Send) -> R {
    match CORES.with(|cores| cores.get().filter(|_| bytes > LARGE_BYTES).cloned()) {
        Some(cores) => hand_over(&cores, work),
        None => work(),
    }
}

/// The results of small reads, in order. Unlike rayon, this takes up no other work while it waits,
/// so the caller may hold a lock.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], read: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let all = |some: &[T]| some.iter().map(&read).collect::<Vec<_>>();
    if items.len() < 4 || CORES.with(|cores| cores.get().is_none()) {
        return all(items);
    }
    std::thread::scope(|scope| {
        let start =
            |some| (some, std::thread::Builder::new().spawn_scoped(scope, move || all(some)));
        let started: Vec<_> =
            items.chunks(items.len().div_ceil(IN_FLIGHT / 4)).map(start).collect();
        let results = started.into_iter().flat_map(|(some, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => all(some),
        });
        results.collect()
    })
}

fn is_slow(path: &Path) -> bool {
    let started = Instant::now();
    // Opening a pipe would wait for a writer. Whoever reads the file next reports any trouble.
    if path.is_file() {
        let _ = super::files::head(path, 1);
    }
    started.elapsed() > SLOW
}

/// `None` if the system allows no more threads.
fn shared_pool() -> Option<Arc<ThreadPool>> {
    let mut shared = SHARED.lock().ok()?;
    if let Some(pool) = shared.1.upgrade().filter(|_| shared.0 == std::process::id()) {
        return Some(pool);
    }
    let cores = ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    let cores = Arc::new(cores.build().ok()?);
    let introduce = move |_| CORES.with(|own| drop(own.set(cores.clone())));
    let pool = ThreadPoolBuilder::new().num_threads(IN_FLIGHT).start_handler(introduce);
    let pool = Arc::new(pool.build().ok()?);
    *shared = (std::process::id(), Arc::downgrade(&pool));
    Some(pool)
}

/// Sleeps until `pool` has done `work`. In `install`, a thread of another pool would go on starting
/// its other tasks, and so open every file at once.
fn hand_over<R: Send>(pool: &ThreadPool, work: impl FnOnce() -> R + Send) -> R {
    let (sender, receiver) = std::sync::mpsc::channel();
    let result = pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(work())));
        receiver.recv()
    });
    result.expect("the scope passes on a panic")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_small_work_gets_the_whole_crew() {
        let (cores, crew) = (rayon::current_num_threads(), Crew(shared_pool()));
        let threads = |bytes| crew.run(|| holding(bytes, rayon::current_num_threads));
        assert_eq!([threads(LARGE_BYTES), threads(LARGE_BYTES + 1)], [IN_FLIGHT, cores]);
    }

    #[test]
    fn reads_side_by_side_keep_their_order() {
        let items = Vec::from_iter(0..100);
        assert_eq!(Crew(shared_pool()).run(|| side_by_side(&items, |item| *item)), items);
    }
}
