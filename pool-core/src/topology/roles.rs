//! The rules for a deployment of primaries and replicas.

use alloc::vec::Vec;
use core::fmt::{self, Display};
use core::marker::PhantomData;

use super::{Rules, Server, ServerId, Servers};

/// What a server is good for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// It takes writes.
    Primary,
    /// It serves reads.
    Replica,
    /// It answers but must not be used: it is catching up, say, or only votes.
    Unavailable,
}

/// What a caller needs of a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    /// A primary.
    Primary,
    /// A primary, or a replica while none is known.
    PreferPrimary,
    /// A replica.
    Replica,
    /// A replica, or a primary while none is known.
    PreferReplica,
    /// Whichever is near.
    Any,
}

/// What a probe found out from one server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report<A> {
    role: Role,
    peers: Option<Vec<A>>,
    term: Option<u64>,
}

impl<A> Report<A> {
    /// A report that says nothing of other servers.
    pub fn new(role: Role) -> Self {
        Self { role, peers: None, term: None }
    }

    /// Lists the deployment's other members.
    ///
    /// A primary's list is the whole truth: servers that are not on it are removed. Another
    /// server's list only adds, and only while no primary has given one.
    #[must_use]
    pub fn with_peers(mut self, peers: impl IntoIterator<Item = A>) -> Self {
        self.peers = Some(peers.into_iter().collect());
        self
    }

    /// Gives a number that rises with each election or promotion.
    ///
    /// A primary whose term is below the highest that any primary has reported is not used.
    /// Without terms, every server that says it is a primary is taken for one.
    #[must_use]
    pub fn with_term(mut self, term: u64) -> Self {
        self.term = Some(term);
        self
    }

    /// The server's role.
    pub fn role(&self) -> Role {
        self.role
    }
}

/// The [`Rules`] for servers at addresses of type `A` whose probes give a [`Report`].
#[derive(Clone, Debug)]
pub struct Roles<A> {
    highest_term: Option<u64>,
    address: PhantomData<fn() -> A>,
}

impl<A> Default for Roles<A> {
    fn default() -> Self {
        Self { highest_term: None, address: PhantomData }
    }
}

impl<A: Clone + Eq + Display> Roles<A> {
    fn primary_report(server: &Server<Self>) -> Option<&Report<A>> {
        server.report().filter(|it| it.role == Role::Primary)
    }

    /// Deposes the primaries of past terms. A newcomer also casts doubt on the rest.
    fn weigh_primaries(&self, servers: &mut Servers<Self>, newcomer: Option<ServerId>) {
        for server in servers.iter_mut() {
            let Some(report) = Self::primary_report(server) else {
                continue;
            };
            match report.term.zip(self.highest_term) {
                Some((term, highest)) if term < highest => {
                    server.forget(format_args!("it claims to be primary in term {term}, but term {highest} has begun"));
                    server.clear();
                }
                _ if newcomer.is_some_and(|id| id != server.id()) => server.request_check(),
                _ => {}
            }
        }
    }
}

impl<A: Clone + Eq + Display> Rules for Roles<A> {
    type Address = A;
    type Report = Report<A>;
    type Memo = ();
    type Need<'a> = Need;
    /// Why the server is thought to have failed or lost its role.
    type Failure<'a> = &'a dyn Display;

    fn reported(
        &mut self,
        servers: &mut Servers<Self>,
        id: ServerId,
        report: &Report<A>,
        previous: Option<&Report<A>>,
    ) {
        let was = previous.map(Report::role);
        if was.is_some_and(|role| role != report.role)
            && let Some(server) = servers.by_id_mut(id)
        {
            server.clear();
        }
        if report.role == Role::Primary {
            self.highest_term = self.highest_term.max(report.term);
            self.weigh_primaries(servers, (was != Some(Role::Primary)).then_some(id));
        }

        let Some(peers) = &report.peers else { return };
        let has_last_word = |server: &Server<Self>| Self::primary_report(server).is_some_and(|it| it.peers.is_some());
        if servers.by_id(id).is_some_and(has_last_word) {
            servers.retain(|server| server.id() == id || peers.contains(server.address()));
        } else if servers.iter().any(has_last_word) {
            return;
        }
        peers.iter().for_each(|peer| servers.add(peer));
    }

    fn failed(&mut self, servers: &mut Servers<Self>, id: ServerId, reason: &dyn Display) {
        if let Some(server) = servers.by_id_mut(id) {
            server.forget(reason);
            server.clear();
            server.request_check();
        }
    }

    #[inline]
    fn rank(&self, _: &A, report: &Report<A>, need: Need) -> Option<u64> {
        match (report.role, need) {
            (Role::Primary, Need::Primary | Need::PreferPrimary | Need::Any)
            | (Role::Replica, Need::Replica | Need::PreferReplica | Need::Any) => Some(0),
            (Role::Primary, Need::PreferReplica) | (Role::Replica, Need::PreferPrimary) => Some(1),
            _ => None,
        }
    }
}

impl Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Primary => "primary",
            Self::Replica => "replica",
            Self::Unavailable => "unavailable",
        })
    }
}

impl<A> Display for Report<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.role.fmt(f)
    }
}

impl Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Primary => "the primary role",
            Self::Replica => "the replica role",
            Self::PreferPrimary | Self::PreferReplica | Self::Any => "any role",
        })
    }
}
