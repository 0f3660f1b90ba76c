//! Knowing which file a library is reading when it crashes or never returns.
//!
//! HDF5 trusts parts of a file that have no checksum, so one damaged byte can send it into a wild
//! pointer or an endless loop. No call can recover from that. A program can still end with a clear
//! message: it handles the signals, and asks [`suspect`] for the file.

use std::cell::Cell;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// Processor time that any call may take. Waiting for a disk or a lock does not count.
const FREE_SECONDS: u64 = 3;
/// Beyond that, a second for this much work. The slowest filter, bzip2, is five times as fast.
const BYTES_PER_SECOND: u64 = 2 << 20;

/// What a thread gets when its time is up; 0 for no limit.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
/// Damage to the heap may show only after the call has returned.
static LATEST: Mutex<Option<PathBuf>> = Mutex::new(None);

thread_local! {
    static CURRENT: Cell<Option<NonNull<Path>>> = const { Cell::new(None) };
}

/// From now on, a thread that stays too long in a library gets `signal`.
pub fn signal_endless_loops(signal: libc::c_int) {
    SIGNAL.store(signal, Relaxed);
}

/// The file that may have caused a crash.
pub enum Suspect<'a> {
    /// This thread is in a library that reads it.
    Current(&'a Path),
    /// It is the last that a library read.
    Latest(&'a Path),
    None,
}

/// A signal handler may call this: it neither allocates nor waits.
pub fn suspect<T>(report: impl FnOnce(Suspect) -> T) -> T {
    if let Some(path) = CURRENT.get() {
        // SAFETY: a `Watch` on this thread borrows the path for as long as it is set.
        return report(Suspect::Current(unsafe { path.as_ref() }));
    }
    let latest = LATEST.try_lock().ok();
    report(latest.as_ref().and_then(|path| path.as_deref()).map_or(Suspect::None, Suspect::Latest))
}

/// Lives on the stack while this thread calls a library on a file.
pub(crate) struct Watch<'a> {
    outer: Option<NonNull<Path>>,
    timer: Option<libc::timer_t>,
    seconds: u64,
    path: PhantomData<&'a Path>,
}

impl<'a> Watch<'a> {
    /// `work` is about how many bytes the library has to decode.
    pub fn start(path: &'a Path, work: u64) -> Self {
        if let Ok(mut latest) = LATEST.lock() {
            path.clone_into(latest.get_or_insert_default());
        }
        let watch = Self {
            outer: CURRENT.replace(Some(path.into())),
            timer: thread_timer(),
            seconds: FREE_SECONDS + work / BYTES_PER_SECOND,
            path: PhantomData,
        };
        watch.renew();
        watch
    }

    /// For a call that parses a whole header. That is slow work, but a small part of a large file.
    pub fn header(path: &'a Path) -> Self {
        let len = path.metadata().map_or(0, |file| file.len());
        Self::start(path, len.saturating_mul(4).min(256 << 20))
    }

    /// Starts the time again, after a step that made progress.
    pub fn renew(&self) {
        let Some(timer) = self.timer else { return };
        let after = |seconds| libc::timespec { tv_sec: seconds as _, tv_nsec: 0 };
        let limit = libc::itimerspec { it_interval: after(0), it_value: after(self.seconds) };
        // SAFETY: the timer lives until `drop`, and the old value is optional.
        unsafe { libc::timer_settime(timer, 0, &limit, ptr::null_mut()) };
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        if let Some(timer) = self.timer {
            // SAFETY: `start` made the timer, and nothing else deletes it.
            unsafe { libc::timer_delete(timer) };
        }
        CURRENT.set(self.outer);
    }
}

/// A timer on this thread's processor time, which signals this thread.
fn thread_timer() -> Option<libc::timer_t> {
    let signal = Some(SIGNAL.load(Relaxed)).filter(|&signal| signal != 0)?;
    let mut timer = ptr::null_mut();
    // SAFETY: zeros are a valid `sigevent`, and both pointers outlive the call.
    let status = unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = signal;
        event.sigev_notify_thread_id = libc::syscall(libc::SYS_gettid) as _;
        libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut timer)
    };
    (status == 0).then_some(timer)
}

/// The work of reading `region` of values of `size` bytes, stored in chunks of that shape if any.
pub(crate) fn work_of(region: &super::Region, chunk: Option<&[usize]>, size: usize) -> u64 {
    /// Finding a chunk costs no more than decoding this many bytes.
    const LOOKUP: u64 = 256;
    let product = |a: u64, b: usize| a.saturating_mul(b as u64);
    let Some(chunk) = chunk else { return product(size as u64, region.cells()) };
    let across = |d: usize| region.end(d).div_ceil(chunk[d]) - region.start[d] / chunk[d];
    let each = chunk.iter().copied().fold(size as u64, product).saturating_add(LOOKUP);
    (0..chunk.len()).map(across).fold(each, product)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::Region;

    #[test]
    fn work_counts_every_chunk_that_is_touched() {
        let region = Region { start: vec![9, 0], count: vec![2, 5] };
        assert_eq!(work_of(&region, None, 8), 80);
        assert_eq!(work_of(&region, Some(&[10, 100]), 8), 2 * (8000 + 256));
    }
}
