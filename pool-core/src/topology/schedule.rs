//! When each server is checked.

use core::time::Duration;

use crate::{Instant, Span};

/// The intervals and timeouts of monitoring and selection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// From the end of one check of a server to the start of the next. Default: 10 s.
    pub probe_interval: Duration,
    /// The same, when a check is asked for early. Default: 500 ms.
    pub min_probe_interval: Duration,
    /// How long a check may take, connecting included. Default: 10 s.
    pub probe_timeout: Option<Duration>,
    /// How long a caller waits for a suitable server. Default: 30 s.
    pub selection_timeout: Option<Duration>,
    /// How much slower than the fastest suitable server another may be and still be chosen.
    /// Default: 15 ms.
    pub latency_window: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            probe_interval: Duration::from_secs(10),
            min_probe_interval: Duration::from_millis(500),
            probe_timeout: Some(Duration::from_secs(10)),
            selection_timeout: Some(Duration::from_secs(30)),
            latency_window: Duration::from_millis(15),
        }
    }
}

impl Timing {
    /// The shortest gap between two checks. Asking for a check never puts one off.
    pub(super) fn early_gap(&self) -> Span {
        self.min_probe_interval.min(self.probe_interval).into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Resting,
    Checking,
    /// Newer knowledge arrived during the check, whose answer must not overwrite it.
    Overtaken,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Heartbeat,
    Early,
    #[default]
    Now,
}

/// One server's place in the cycle of checking and resting. A new server is due at once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Schedule {
    phase: Phase,
    urgency: Urgency,
    rested_since: Instant,
    finished: u64,
}

impl Schedule {
    pub(super) fn due(&self, timing: &Timing) -> Instant {
        self.rested_since
            + match self.urgency {
                Urgency::Heartbeat => timing.probe_interval.into(),
                Urgency::Early => timing.early_gap(),
                Urgency::Now => Span::ZERO,
            }
    }

    /// A check under way will answer the request, unless it has been overtaken.
    pub(super) fn request(&mut self) {
        if self.phase != Phase::Checking {
            self.urgency = self.urgency.max(Urgency::Early);
        }
    }

    pub(super) fn retry_now(&mut self) {
        self.urgency = Urgency::Now;
    }

    pub(super) fn begin(&mut self) {
        self.phase = Phase::Checking;
        self.urgency = Urgency::Heartbeat;
    }

    pub(super) fn overtake(&mut self) {
        if self.phase == Phase::Checking {
            self.phase = Phase::Overtaken;
        }
    }

    pub(super) fn is_overtaken(&self) -> bool {
        self.phase == Phase::Overtaken
    }

    pub(super) fn finish(&mut self, now: Instant) {
        if !self.is_overtaken() {
            self.urgency = Urgency::Heartbeat;
        }
        self.phase = Phase::Resting;
        self.rested_since = now;
        self.finished += 1;
    }

    pub(super) fn finished(&self) -> u64 {
        self.finished
    }
}
