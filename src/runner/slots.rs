//! Tasks side by side, under a cap.

use std::collections::VecDeque;
use std::sync::mpsc;

use anyhow::Result;

use super::interrupt;

/// What a task has to wait for, besides a free slot.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// The earlier tasks that have to end first.
    pub after: Vec<usize>,
    /// A device of its own. There has to be at least one.
    pub device: bool,
    /// Nothing else running, since it is timed.
    pub alone: bool,
}

/// Calls `work(task, device)` for each task, in order where it can, on at most `slots` threads.
/// `ended(task, result)` is called on this thread as each one returns. After Ctrl-C no more
/// start, and the call fails once the running ones have returned.
pub fn run<T: Send>(
    demands: &[Demand],
    slots: usize,
    devices: usize,
    work: impl Fn(usize, Option<usize>) -> T + Sync,
    mut ended: impl FnMut(usize, T),
) -> Result<()> {
    let _guard = interrupt::Guard::new()?;
    let mut waiting: VecDeque<_> = (0..demands.len()).collect();
    let mut over = vec![false; demands.len()];
    let mut free: VecDeque<_> = (0..devices).collect();
    let (mut running, mut reserved) = (0, false);
    let (sender, results) = mpsc::channel();
    std::thread::scope(|scope| {
        loop {
            while running < slots.max(1) && !reserved && !interrupt::requested() {
                let can_start = |&task: &usize| {
                    let Demand { ref after, device, alone } = demands[task];
                    after.iter().rev().all(|&earlier| over[earlier])
                        && !(device && free.is_empty())
                        && !(alone && running > 0)
                };
                let next = waiting.iter().position(can_start);
                let Some(task) = next.and_then(|place| waiting.remove(place)) else { break };
                let device = if demands[task].device { free.pop_front() } else { None };
                let (sender, work) = (sender.clone(), &work);
                std::thread::Builder::new().spawn_scoped(scope, move || {
                    // Without its result, the loop below would wait for ever.
                    let result = std::panic::AssertUnwindSafe(|| work(task, device));
                    let _ = sender.send((task, device, std::panic::catch_unwind(result)));
                })?;
                (running, reserved) = (running + 1, demands[task].alone);
            }
            if running == 0 {
                return interrupt::check();
            }
            let (task, device, result) = results.recv()?;
            (running, reserved, over[task]) = (running - 1, false, true);
            free.extend(device);
            ended(task, result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
    })
}
