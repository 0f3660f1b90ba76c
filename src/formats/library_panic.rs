//! Turning a library's panic on a damaged file into an error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Result, anyhow};

thread_local! {
    static IN_LIBRARY: Cell<bool> = const { Cell::new(false) };
}

/// Runs a call into a library that unwraps what it finds in a file. Not for probe's own parsers,
/// whose panics are bugs to be seen.
pub fn catch_library_panic<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IN_LIBRARY.get() {
                report(panic);
            }
        }));
    });
    let before = IN_LIBRARY.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(call));
    IN_LIBRARY.set(before);
    result.unwrap_or_else(|_| Err(anyhow!("it is corrupt; restore it or write it again")))
}
