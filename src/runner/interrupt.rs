//! Ctrl-C and SIGTERM, held back long enough to stop what probe started.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// How long a wait may go on after a signal.
pub(super) const POLL: Duration = Duration::from_millis(50);

/// The error of whatever a signal cut short.
#[derive(Debug, thiserror::Error)]
#[error("interrupted. The finished runs are kept; run the same command again to continue")]
pub struct Interrupted;

struct Signals {
    received: Arc<AtomicBool>,
    /// Set while no guard lives, and after a first signal: the next one then ends the program.
    fatal: Arc<AtomicBool>,
    /// How many guards live, once the handlers are in place.
    guards: Mutex<Option<usize>>,
}

static SIGNALS: LazyLock<Signals> = LazyLock::new(|| Signals {
    received: Arc::default(),
    fatal: Arc::new(AtomicBool::new(true)),
    guards: Mutex::new(None),
});

/// While one lives, a first signal only makes [`check`] fail.
pub struct Guard(());

impl Guard {
    pub fn new() -> Result<Self> {
        let mut guards = SIGNALS.guards.lock().unwrap_or_else(|poison| poison.into_inner());
        if guards.is_none() {
            for signal in [SIGINT, SIGTERM] {
                flag::register_conditional_default(signal, SIGNALS.fatal.clone())?;
                flag::register(signal, SIGNALS.fatal.clone())?;
                flag::register(signal, SIGNALS.received.clone())?;
            }
        }
        *guards.get_or_insert(0) += 1;
        SIGNALS.fatal.store(requested(), SeqCst);
        Ok(Self(()))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let mut guards = SIGNALS.guards.lock().unwrap_or_else(|poison| poison.into_inner());
        *guards = guards.map(|count| count - 1);
        SIGNALS.fatal.fetch_or(*guards == Some(0), SeqCst);
    }
}

pub fn requested() -> bool {
    SIGNALS.received.load(SeqCst)
}

/// Fails with [`Interrupted`] once a signal has come.
pub fn check() -> Result<()> {
    ensure!(!requested(), Interrupted);
    Ok(())
}

/// Sleeps, unless a signal comes.
pub fn pause(length: Duration) -> Result<()> {
    let start = Instant::now();
    while let Some(left) = length.checked_sub(start.elapsed()) {
        check()?;
        std::thread::sleep(left.min(POLL));
    }
    check()
}
