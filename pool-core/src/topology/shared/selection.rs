//! A caller's search for a server.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use arc_swap::Guard;

use super::{Host, Node, Progress, Snapshot, Watch};
use crate::topology::{Origin, Rules, SelectError, SelectErrorKind, Server, ServerId};
use crate::{Instant, Span};

type Need<'a, H> = <<H as Host>::Rules as Rules>::Need<'a>;

/// A server chosen for one operation.
///
/// If there were others to choose from, it counts towards the server's load until dropped. If not,
/// as for a primary, threads that choose it write to no memory that they share.
pub struct Chosen<H: Host> {
    snapshot: Guard<Arc<Snapshot<H>>>,
    index: usize,
    /// What it adds to the server's load, 0 or 1. As a `bool` this became the tag of every enclosing
    /// `Result`, whose padding was then copied in pieces, which stalled every checkout.
    weight: usize,
}

impl<H: Host> Chosen<H> {
    #[inline]
    fn among(
        snapshot: Guard<Arc<Snapshot<H>>>,
        allowed: impl Fn(&Server<H::Rules>) -> bool + Copy,
        need: Need<'_, H>,
    ) -> Option<Self> {
        let mut weight = 0;
        let draw = |bound| {
            weight = 1;
            fastrand::usize(..bound)
        };
        let load = |index: usize| snapshot.nodes[index].load.load(Relaxed);
        let index = snapshot.view.choose_among(allowed, need, draw, load)?;
        if weight > 0 {
            snapshot.nodes[index].load.fetch_add(weight, Relaxed);
        }
        Some(Self { snapshot, index, weight })
    }

    /// Where the server is.
    pub fn address(&self) -> &<H::Rules as Rules>::Address {
        &self.node().address
    }

    /// What stands behind the server.
    pub fn backend(&self) -> &H::Backend {
        &self.node().backend
    }

    /// The server, and its generation when it was chosen.
    pub fn origin(&self) -> Origin {
        self.snapshot.view.servers()[self.index].origin()
    }

    fn node(&self) -> &Node<H> {
        &self.snapshot.nodes[self.index]
    }
}

impl<H: Host> Drop for Chosen<H> {
    #[inline]
    fn drop(&mut self) {
        if self.weight > 0 {
            self.node().load.fetch_sub(self.weight, Relaxed);
        }
    }
}

impl<H: Host> Watch<H> {
    /// Chooses from the latest view. This takes no lock and allocates nothing.
    #[inline]
    pub fn try_select(&self, need: Need<'_, H>) -> Option<Chosen<H>> {
        Chosen::among(self.0.published.load(), |_| true, need)
    }

    /// Begins a search that may wait until the selection timeout has passed since `started`.
    pub fn select<'a>(&'a self, need: Need<'a, H>, started: Instant) -> Selection<'a, H> {
        Selection { watch: self, need, started, shunned: None, ticket: None }
    }
}

/// A search for a server, which keeps the monitors checking early for as long as it waits.
pub struct Selection<'a, H: Host> {
    watch: &'a Watch<H>,
    need: Need<'a, H>,
    started: Instant,
    /// A server to pass over while it has had exactly this many checks.
    shunned: Option<(ServerId, u64)>,
    ticket: Option<u64>,
}

impl<H: Host> Selection<'_, H> {
    /// Passes over a server that the caller could not connect to, until its next check has shown
    /// whether it is down.
    #[must_use]
    pub fn shunning(mut self, id: Option<ServerId>) -> Self {
        let checks = |id| self.watch.view(|view| Some((id, view.servers().by_id(id)?.checks())));
        self.shunned = id.and_then(checks);
        self
    }

    /// Chooses a server, gives up, or arranges for `waker` to be woken by the next change.
    pub fn step(&mut self, now: Instant, waker: &Waker) -> Progress<Result<Chosen<H>, SelectError>> {
        let shared = &self.watch.0;
        shared.start_monitors(now);
        let mut state = shared.lock();
        let allowed = |server: &Server<_>| self.shunned != Some((server.id(), server.checks()));
        if let Some(chosen) = Chosen::among(shared.published.load(), allowed, self.need) {
            return Progress::Ready(Ok(chosen));
        }

        let deadline = self.started + Span::or_forever(shared.timing.selection_timeout);
        let progress = if state.topology.view().is_hopeless() || now >= deadline {
            let mut error = state.topology.view().explain(self.need, now - self.started);
            if state.closed {
                error.0.kind = SelectErrorKind::Closed;
            }
            Progress::Ready(Err(error))
        } else {
            let ticket = *self.ticket.get_or_insert(state.next_ticket);
            state.next_ticket += 1;
            state.callers.insert(ticket, waker.clone());
            // No change will announce that a dead monitor may be restarted.
            Progress::WaitUntil(deadline.min(state.next_restart()))
        };

        // Also for a caller that gives up: the next one may then find a server.
        state.topology.request_checks();
        super::monitor::wake_monitors(state);
        progress
    }
}

impl<H: Host> Drop for Selection<'_, H> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            // Bound to a name so that the waker is dropped after the lock is released.
            let _waker = self.watch.0.lock().callers.remove(&ticket);
        }
    }
}
