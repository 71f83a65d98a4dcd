//! Finding a server that will do, and logging in to it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::timeout;
use tokio_postgres::config::{LoadBalanceHosts, TargetSessionAttrs};
use tokio_postgres::{Config, SimpleQueryMessage};

use crate::endpoint::{Dialer, Endpoint, Server};
use crate::stream::Stream;
use crate::tls::{Connector, Negotiated};
use crate::url::{self, Certificates};
use crate::{Connection, Error};

/// The `connect_timeout` for each of several addresses, so that a silent one leaves time for the next.
const TIMEOUT_AMONG_SEVERAL: Duration = Duration::from_secs(3);

/// The servers of a connection string, and how to connect to them.
pub(crate) struct Target {
    dialer: Arc<Dialer>,
    pub servers: Vec<Server>,
    /// The index of the server that accepted the last connect.
    last_found: AtomicUsize,
    /// Whether the connection string has `pgbouncer=true`.
    #[allow(dead_code)]
    pub is_pgbouncer: bool,
}

/// An open stream to a server, before the login.
pub(crate) struct Link {
    pub stream: Stream,
    /// The options for `connect_raw`, which is to be called with [`Negotiated`].
    pub login: Config,
    pub dialer: Arc<Dialer>,
    pub endpoint: Endpoint,
    /// How long the socket took to open.
    pub round_trip: Duration,
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (config, certificates) = url::parse(text)?;
        Self::new(config, &certificates)
    }

    pub fn from_config(config: Config) -> Result<Self, Error> {
        Self::new(config, &Certificates::default())
    }

    fn new(config: Config, certificates: &Certificates) -> Result<Self, Error> {
        let connector = cfg_select! {
            feature = "rustls" => Some(Connector::new(crate::certificates::connector(certificates)?)),
            _ => certificates.refuse_files().map(|()| None)?,
        };
        Ok(Self {
            servers: Server::all_in(&config)?,
            dialer: Arc::new(Dialer { config, connector }),
            last_found: AtomicUsize::new(0),
            is_pgbouncer: certificates.is_pgbouncer,
        })
    }

    pub fn config(&self) -> &Config {
        &self.dialer.config
    }

    pub fn set_tls(&mut self, connector: Connector) {
        Arc::make_mut(&mut self.dialer).connector = Some(connector);
    }

    /// Whether a connection must report changes of the server's role.
    pub fn follows_role(&self) -> bool {
        self.wants_read_only().is_some()
    }

    pub async fn check(&self, connection: &Connection) -> Result<(), Error> {
        match self.wants_read_only() {
            Some(_) => self.confirm_role(connection).await,
            None => Ok(connection.check_connection().await?),
        }
    }

    pub fn has_wrong_role(&self, connection: &Connection) -> bool {
        self.wants_read_only()
            .zip(connection.session.is_read_only())
            .is_some_and(|(expected, actual)| expected != actual)
    }

    /// Tries each address of each server. The error says what was wrong with every one.
    pub async fn connect<F>(&self, password: Option<&[u8]>, start: impl Fn(Link) -> F) -> Result<Connection, Error>
    where
        F: Future<Output = Result<Connection, Error>>,
    {
        let mut login = self.dialer.config.clone();
        Negotiated::apply(&mut login);
        if let Some(password) = password {
            login.password(password);
        }
        let config = &self.dialer.config;
        let mut failures = Vec::new();
        let order = self.order();
        for (position, &index) in order.iter().enumerate() {
            let server = &self.servers[index];
            let mut note = |error: Error| failures.push(error.prefixed(format_args!("{server}: ")));
            let endpoints = server.endpoints(config).await.map_err(&mut note).unwrap_or_default();
            for (number, endpoint) in (1..).zip(&endpoints) {
                let is_last = position + 1 == order.len() && number == endpoints.len();
                let default = if is_last { Duration::MAX } else { TIMEOUT_AMONG_SEVERAL };
                let limit = config.get_connect_timeout().copied().unwrap_or(default);
                match timeout(limit, self.log_in(endpoint, &login, &start)).await {
                    Ok(Ok(connection)) => {
                        self.last_found.store(index, Relaxed);
                        return Ok(connection);
                    }
                    Ok(Err(error)) => note(error),
                    Err(_) => note(Error::transient(format!("no answer within {limit:?}"))),
                }
            }
        }
        Err(combine(failures))
    }

    fn order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.servers.len());
        if self.dialer.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::shuffle(&mut order);
        } else if self.wants_read_only() == Some(false) {
            // There is one primary, and it is most likely where it was.
            order.rotate_left(self.last_found.load(Relaxed));
        }
        order
    }

    async fn log_in<F>(
        &self,
        endpoint: &Endpoint,
        login: &Config,
        start: impl Fn(Link) -> F,
    ) -> Result<Connection, Error>
    where
        F: Future<Output = Result<Connection, Error>>,
    {
        let (stream, round_trip) = self.dialer.dial(endpoint).await?;
        let dialer = Arc::clone(&self.dialer);
        let connection =
            start(Link { stream, login: login.clone(), dialer, endpoint: endpoint.clone(), round_trip }).await?;
        match self.confirm_role(&connection).await {
            Ok(()) => Ok(connection),
            Err(error) => {
                connection.close().await;
                Err(error)
            }
        }
    }

    /// What `target_session_attrs` asks for, if anything.
    pub(crate) fn wants_read_only(&self) -> Option<bool> {
        match self.dialer.config.get_target_session_attrs() {
            TargetSessionAttrs::ReadWrite => Some(false),
            TargetSessionAttrs::ReadOnly => Some(true),
            _ => None,
        }
    }

    /// Asks the server whether it is what `target_session_attrs` asks for.
    pub(crate) async fn confirm_role(&self, connection: &Connection) -> Result<(), Error> {
        let Some(wants_read_only) = self.wants_read_only() else { return Ok(()) };
        let answer = connection.simple_query("SHOW transaction_read_only").await?;
        let is_on = |message: &_| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == Some("on"));
        match (answer.iter().any(is_on), wants_read_only) {
            (true, false) => Err(Error::transient("the server is read-only")),
            (false, true) => Err(Error::transient("the server is not read-only")),
            _ => Ok(()),
        }
    }
}

/// One error for all attempts. A refused login decides it, since the other servers would refuse it too.
fn combine(mut failures: Vec<Error>) -> Error {
    failures.dedup_by_key(|failure| failure.to_string());
    let is_refused_login = |failure: &Error| failure.code().is_some() && !failure.is_retryable();
    failures.sort_by_key(|failure| (is_refused_login(failure), failure.is_retryable()));
    let decisive = failures.pop().unwrap_or_else(|| Error::transient("no host has an address"));
    decisive.prefixed(failures.iter().map(|failure| format!("{failure}; ")).collect::<String>())
}
