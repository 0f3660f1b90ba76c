//! Ending with a message and exit status 2 where the process would otherwise die or hang: a crash
//! or an endless loop in a C library, or a failed allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::{Context, Result};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGVTALRM, c_int};

use super::Exit;
use crate::formats::watch::{self, Suspect};

const MORE_MEMORY: &str = "allow more memory (see `ulimit -v` and the job's limits), or use fewer \
                           threads with RAYON_NUM_THREADS";

static OUT_OF_MEMORY: AtomicBool = AtomicBool::new(false);

/// The system's allocator, which notes a failure so that the abort after it can be explained.
pub struct Allocator;

fn noted(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        OUT_OF_MEMORY.store(true, SeqCst);
    }
    block
}

// SAFETY: each call goes to the system's allocator unchanged, and so does its result.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        noted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        noted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        noted(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Installs the handlers, and starts the threads, which would otherwise panic if they cannot.
pub fn prepare() -> Result<()> {
    for signal in [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGVTALRM] {
        // SAFETY: zeros are a valid `sigaction`, and the handler neither allocates nor locks. It
        // runs on the spare stack that Rust gives each thread, so an overflow reaches it too.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = end as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigfillset(&mut action.sa_mask);
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    watch::signal_endless_loops(SIGVTALRM);
    let pool = rayon::ThreadPoolBuilder::new().build_global();
    pool.ok().with_context(|| {
        format!("cannot start threads; allow more processes (`ulimit -u`), {MORE_MEMORY}")
    })
}

extern "C" fn end(signal: c_int) {
    static ENDING: AtomicBool = AtomicBool::new(false);
    // A failed `mmap` or `malloc` outside Rust's allocator shows only in `errno`.
    let is_memory = OUT_OF_MEMORY.load(SeqCst)
        || std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
    // One message is enough: a second thread waits here for the first to end the process.
    while ENDING.swap(true, SeqCst) {
        // SAFETY: it takes no arguments.
        unsafe { libc::pause() };
    }
    watch::suspect(|suspect| {
        let (before, path, after) = wording(signal, is_memory, suspect);
        let path = path.map_or(&[][..], |path| path.as_os_str().as_bytes());
        [b"error: ", before.as_bytes(), path].into_iter().for_each(say);
        after.into_iter().chain(["\n"]).map(str::as_bytes).for_each(say);
    });
    // SAFETY: it runs no destructors, which is the point.
    unsafe { libc::_exit(Exit::CannotJudge as c_int) }
}

/// The words before the file's name, the file, and the words after it.
fn wording(
    signal: c_int,
    is_memory: bool,
    suspect: Suspect<'_>,
) -> (&'static str, Option<&Path>, [&'static str; 2]) {
    const CORRUPT: &str = ". The file is probably corrupt; restore it or write it again";
    const BUG: &str = "please report this bug";
    match suspect {
        Suspect::Current(path) if signal == SIGVTALRM => {
            ("cannot read ", Some(path), [": the library that reads it does not finish", CORRUPT])
        }
        Suspect::Current(path) if is_memory => {
            ("out of memory while reading ", Some(path), ["; unless it is corrupt, ", MORE_MEMORY])
        }
        Suspect::Current(path) => {
            ("cannot read ", Some(path), [": the library that reads it crashed", CORRUPT])
        }
        _ if is_memory => ("out of memory; ", None, [MORE_MEMORY, ""]),
        Suspect::Latest(path) => {
            ("probe crashed after reading ", Some(path), ["; unless that file is corrupt, ", BUG])
        }
        Suspect::None => ("probe crashed; ", None, [BUG, ""]),
    }
}

fn say(bytes: &[u8]) {
    // SAFETY: the pointer and the length are those of a slice.
    unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
}
