//! Running the library's work without the GIL.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::raise;

/// With the process that it belongs to. A forked child inherits a pool but not its threads, so
/// rayon's global one would make `multiprocessing` hang.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

pub fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, probe::Error> + Send,
) -> PyResult<T> {
    // Under the GIL, so that no thread holds the lock while another one forks.
    let pool = pool()?;
    py.detach(|| pool.install(work)).map_err(raise)
}

fn pool() -> PyResult<Arc<ThreadPool>> {
    let mut known = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    if let Some((_, pool)) = known.as_ref().filter(|(owner, _)| *owner == process) {
        return Ok(pool.clone());
    }
    let pool = Arc::new(ThreadPoolBuilder::new().build().map_err(|error| {
        raise(format!("cannot start threads ({error}); ask for fewer with RAYON_NUM_THREADS"))
    })?);
    // Dropping the parent's pool would try to wake threads that are not here.
    std::mem::forget(known.replace((process, pool.clone())));
    Ok(pool)
}
