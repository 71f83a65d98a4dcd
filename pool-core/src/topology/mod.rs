//! A view of several servers: what each one is, when to check it, and which to choose.
//!
//! [`Topology`] is ordinary sequential code that does no I/O and reads no clock. Whatever is
//! particular to one kind of deployment sits behind [`Rules`], and [`Roles`] are the rules for
//! primaries and replicas. With the `cluster` feature, `Watch` shares a topology between one
//! monitor per server and any number of callers.
//!
//! ```
//! use pool_core::topology::{Answer, Need, Report, Role, Roles, Timing, Topology};
//! use pool_core::{Instant, Span};
//!
//! let mut topology = Topology::new(Roles::default(), ["a"], Timing::default());
//! let a = topology.view().servers()[0].id();
//! let report = Report::new(Role::Primary).with_peers(["b"]);
//! let round_trip = Span::from_millis(1);
//! topology.finish_check(a, Ok(Answer { report, round_trip }), Instant::ORIGIN);
//!
//! assert_eq!(topology.view().servers().len(), 2);
//! assert_eq!(topology.view().nearest(Need::Primary).next().unwrap().address(), &"a");
//! ```

mod error;
mod roles;
mod rules;
mod schedule;
mod server;
#[cfg(feature = "cluster")]
mod shared;
mod state;
mod view;

pub use error::{SelectError, SelectErrorKind, ServerSummary};
pub use roles::{Need, Report, Role, Roles};
pub use rules::Rules;
pub use schedule::Timing;
pub use server::{MAX_SERVERS, Origin, Server, ServerId, Servers};
#[cfg(feature = "cluster")]
pub use shared::{Chosen, Duty, Host, Monitor, Progress, Reporter, Selection, Watch};
pub use state::{Answer, CheckFailure, CheckFailureKind, Outcome, Topology};
pub use view::View;
