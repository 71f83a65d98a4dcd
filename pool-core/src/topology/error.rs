//! Why no server was chosen.

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::{Rules, Server};
use crate::Span;

/// One server's state, for people to read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerSummary {
    /// Where it is.
    pub address: String,
    /// What its latest check said, such as "primary". `None` while it is unknown.
    pub state: Option<String>,
    /// The moving average of its checks' round trips.
    pub round_trip: Option<Duration>,
    /// Why it is unknown. `None` before its first check ends, and after a good one.
    pub error: Option<String>,
}

impl ServerSummary {
    pub(crate) fn of<R: Rules>(server: &Server<R>) -> Self {
        Self {
            address: server.address().to_string(),
            state: server.report().map(ToString::to_string),
            round_trip: server.round_trip().map(Span::as_duration),
            error: server.error().map(String::from),
        }
    }
}

impl fmt::Display for ServerSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = &self.address;
        match (&self.state, &self.error) {
            (Some(state), _) => write!(f, "{address} ({state})"),
            (None, Some(error)) => write!(f, "{address} (unknown: {error})"),
            (None, None) => write!(f, "{address} (no answer yet)"),
        }
    }
}

/// The reason for a [`SelectError`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SelectErrorKind {
    /// No server became suitable in the time allowed.
    NoneSuitable,
    /// The deployment cannot be used at all, for this reason.
    Incompatible(String),
    /// Monitoring has been shut down.
    Closed,
}

/// No server was chosen. The message lists each server with its state or last error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SelectError(pub(super) Box<Details>);

/// Boxed, because every checkout's result is as large as its error, and is copied more than once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Details {
    pub(super) kind: SelectErrorKind,
    pub(super) need: String,
    pub(super) waited: Span,
    pub(super) servers: Vec<ServerSummary>,
    pub(super) last_expulsion: Option<Arc<str>>,
}

impl SelectError {
    /// The reason.
    pub fn kind(&self) -> &SelectErrorKind {
        &self.0.kind
    }

    /// How long the caller waited.
    pub fn waited(&self) -> Duration {
        self.0.waited.as_duration()
    }

    /// The servers as they were when the caller gave up.
    pub fn servers(&self) -> &[ServerSummary] {
        &self.0.servers
    }
}

impl fmt::Display for SelectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no server for {}", self.0.need)?;
        match &self.0.kind {
            SelectErrorKind::NoneSuitable => write!(f, " after {:.1?}: ", self.waited())?,
            SelectErrorKind::Incompatible(reason) => return write!(f, ": {reason}"),
            SelectErrorKind::Closed => return f.write_str(": the cluster is closed"),
        }
        match self.0.servers.split_first() {
            None => f.write_str("no servers are left")?,
            Some((first, rest)) => {
                write!(f, "{first}")?;
                rest.iter().try_for_each(|server| write!(f, ", {server}"))?;
            }
        }
        let expulsion = self.0.last_expulsion.as_ref();
        expulsion.map_or(Ok(()), |expulsion| write!(f, "; {expulsion}"))
    }
}

impl core::error::Error for SelectError {}
