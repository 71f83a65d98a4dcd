//! Mock servers, and a manager for them on each runtime.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pool_core::topology::{Report, Role};
use pool_std::VirtualClock;

pub type Name = &'static str;

#[derive(Clone, Default)]
pub struct Node {
    /// `None` while it is down.
    pub role: Option<Role>,
    pub peers: Option<Vec<Name>>,
    pub term: Option<u64>,
    pub latency: Duration,
    /// It accepts connections, and answers nothing.
    pub is_frozen: bool,
    /// It refuses new connections, and serves those that it has.
    pub is_full: bool,
    /// All work fails, through no fault of the server.
    pub refuses_work: bool,
    pub probe_panics: bool,
    pub probes: u32,
    pub opened: u32,
    pub closed: u32,
    /// The number of the connection of each refused write.
    pub refused_writes: Vec<u32>,
}

#[derive(Clone, Default)]
pub struct World(Arc<Mutex<BTreeMap<Name, Node>>>);

pub struct Connection {
    pub server: Name,
    number: u32,
}

impl World {
    pub fn with<T>(&self, name: Name, change: impl FnOnce(&mut Node) -> T) -> T {
        change(self.0.lock().unwrap().entry(name).or_default())
    }

    pub fn node(&self, name: Name) -> Node {
        self.with(name, |node| node.clone())
    }

    pub fn open(&self, name: Name) -> u32 {
        self.with(name, |node| node.opened - node.closed)
    }

    pub fn set(&self, name: Name, role: impl Into<Option<Role>>) {
        self.with(name, |node| node.role = role.into());
    }

    /// Gives the server's name, or fails if it is asked to write and is not a primary.
    pub fn work(&self, connection: &Connection, writes: bool) -> Result<Name, &'static str> {
        self.with(connection.server, |node| match node.role {
            None => Err("connection reset"),
            Some(_) if node.refuses_work => Err("duplicate key"),
            Some(role) if writes && role != Role::Primary => {
                node.refused_writes.push(connection.number);
                Err("read-only")
            }
            Some(_) => Ok(connection.server),
        })
    }
}

pub struct Server {
    pub world: World,
    pub name: Name,
    /// Unused on tokio.
    pub clock: VirtualClock,
}

const THAW_POLL: Duration = Duration::from_millis(500);

impl Server {
    fn node(&self) -> Node {
        self.world.node(self.name)
    }

    fn accept(&self) -> Result<Connection, &'static str> {
        self.world.with(self.name, |node| {
            node.role.ok_or("connection refused")?;
            if node.is_full {
                return Err("too many connections");
            }
            node.opened += 1;
            Ok(Connection { server: self.name, number: node.opened })
        })
    }

    fn answer(&self) -> Result<Report<Name>, &'static str> {
        self.world.with(self.name, |node| node.probes += 1);
        let node = self.node();
        assert!(!node.probe_panics, "a probe that is meant to panic");
        let report = Report::new(node.role.ok_or("connection reset")?);
        let report = node.peers.into_iter().fold(report, Report::with_peers);
        Ok(node.term.into_iter().fold(report, Report::with_term))
    }

    fn hang_up(&self) {
        self.world.with(self.name, |node| node.closed += 1);
    }
}

impl pool_tokio::Manager for Server {
    type Connection = Connection;
    type Error = &'static str;

    async fn connect(&self) -> Result<Connection, Self::Error> {
        self.accept()
    }

    async fn close(&self, _: Connection) {
        self.hang_up();
    }
}

impl pool_tokio::cluster::Probe for Server {
    type Address = Name;

    async fn probe(&self, _: &mut Connection) -> Result<Report<Name>, Self::Error> {
        while self.node().is_frozen {
            tokio::time::sleep(THAW_POLL).await;
        }
        if !self.node().latency.is_zero() {
            tokio::time::sleep(self.node().latency).await;
        }
        self.answer()
    }
}

impl pool_std::Manager for Server {
    type Connection = Connection;
    type Error = &'static str;

    fn connect(&self) -> Result<Connection, Self::Error> {
        self.accept()
    }

    fn close(&self, _: Connection) {
        self.hang_up();
    }
}

impl pool_std::cluster::Probe for Server {
    type Address = Name;

    fn probe(&self, _: &mut Connection) -> Result<Report<Name>, Self::Error> {
        while self.node().is_frozen {
            self.clock.sleep(THAW_POLL);
        }
        self.clock.sleep(self.node().latency);
        self.answer()
    }
}
