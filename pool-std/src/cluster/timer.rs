//! A cluster's clock and threads.

use std::task::Waker;

use pool_core::Instant;
use pool_core::topology::{Duty, Host, Monitor, Outcome, Progress, Rules};

use crate::clock::Clock;

/// Drives a [`pool_core::topology`] on threads. It is for crates that bring rules of their own.
#[derive(Clone)]
pub struct Timer(pub(super) Clock);

impl Timer {
    /// The system's clock.
    pub const SYSTEM: Self = Self(Clock::System);

    /// The time.
    pub fn now(&self) -> Instant {
        self.0.now()
    }

    /// Calls `step` until it is ready, sleeping in between for as long as it says.
    pub fn wait<T>(&self, mut step: impl FnMut(Instant, &Waker) -> Progress<T>) -> T {
        let waker = self.0.waker();
        loop {
            match step(self.now(), &waker) {
                Progress::Ready(value) => return value,
                Progress::WaitUntil(time) => self.0.park(time),
            }
        }
    }

    /// Runs `monitor` on a thread of its own. `check` is given each check's deadline, and keeps it.
    pub fn spawn_monitor<H: Host + 'static>(
        &self,
        monitor: Monitor<H>,
        mut check: impl FnMut(&Monitor<H>, Instant) -> Outcome<<H::Rules as Rules>::Report> + Send + 'static,
    ) where
        Monitor<H>: Send,
    {
        let timer = self.clone();
        let watch = move || {
            while let Duty::Check { deadline } = timer.wait(|now, waker| monitor.step(now, waker)) {
                monitor.finish(check(&monitor, deadline), timer.now());
            }
        };
        // If no thread starts the monitor is dropped, which its topology reports and makes good.
        drop(self.0.spawn("pool-monitor", watch));
    }
}
