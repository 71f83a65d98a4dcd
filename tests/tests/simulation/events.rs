//! Checks that events come in a possible order, and that each beginning gets its end.

use std::collections::BTreeMap;

use pool_core::Event;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Connecting,
    Failed,
    Open,
    Lent,
    Closed,
}

#[derive(Default)]
pub struct Events {
    stages: BTreeMap<u32, Stage>,
    /// Checkouts that have started and not ended.
    pub checkouts: usize,
}

impl Events {
    pub fn follow(&mut self, event: Event) {
        use Stage::{Closed, Connecting, Failed, Lent, Open};
        match event {
            Event::CheckoutStarted => self.checkouts += 1,
            Event::CheckedOut { .. } | Event::CheckoutFailed { .. } | Event::CheckoutCancelled { .. } => {
                ensure!(self.checkouts > 0, "{event:?} ends no checkout");
                self.checkouts -= 1;
            }
            _ => {}
        }
        let (id, from, to): (_, &[_], _) = match event {
            Event::ConnectionCreated { id } => (id, &[None], Connecting),
            Event::ConnectionReady { id, .. } => (id, &[Some(Connecting)], Open),
            Event::ConnectFailed { id, .. } => (id, &[Some(Connecting)], Failed),
            Event::CheckedOut { id, .. } => (id, &[Some(Open)], Lent),
            Event::LeakSuspected { id, .. } => (id, &[Some(Lent)], Lent),
            Event::CheckedIn { id, .. } => (id, &[Some(Lent)], Open),
            Event::ConnectionClosed { id, .. } => (id, &[Some(Connecting), Some(Failed), Some(Open)], Closed),
            _ => return,
        };
        let before = self.stages.insert(id, to);
        ensure!(from.contains(&before), "{event:?} for a connection that was {before:?}");
    }

    pub fn check_all_ended(&self) {
        ensure!(self.stages.values().all(|&stage| stage == Stage::Closed), "events left {:?}", self.stages);
    }
}
