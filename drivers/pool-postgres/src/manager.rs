//! The options of a connection, and what the pool asks of one.

use std::fmt;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_postgres::Config;
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};

use crate::cancel::Canceller;
use crate::connect::{Link, Target};
use crate::error::describe;
use crate::session::{Driver, NoticeHook, Session};
use crate::tls::{Connector, Negotiated};
use crate::{BoxError, BoxFuture, Connection, Error};

const STATEMENT_CACHE_CAPACITY: usize = 256;

/// `DISCARD ALL` would also drop the prepared statements, some of which tokio-postgres keeps for itself.
const RESTORE_SESSION: &str =
    "SET SESSION AUTHORIZATION DEFAULT; RESET ALL; CLOSE ALL; DISCARD TEMP; SELECT pg_advisory_unlock_all()";

type PasswordSource = Box<dyn Fn() -> BoxFuture<'static, Result<Vec<u8>, BoxError>> + Send + Sync>;
type SetUp = Box<dyn for<'a> Fn(&'a mut Connection) -> BoxFuture<'a, Result<(), tokio_postgres::Error>> + Send + Sync>;

/// Opens PostgreSQL connections, and cleans up after their borrowers.
///
/// ```
/// use pool_postgres::{Manager, Pool};
///
/// # fn main() -> Result<(), pool_postgres::Error> {
/// let manager = Manager::new("postgres://app@one,two/shop?target_session_attrs=read-write")?
///     .password(|| async { std::env::var("PGPASSWORD") })
///     .after_connect(|conn| Box::pin(conn.batch_execute("SET statement_timeout = '30 s'")))
///     .on_notice(|notice| eprintln!("{notice}"));
/// let pool = Pool::builder(manager).max_size(16).build()?;
/// # Ok(()) }
/// ```
pub struct Manager {
    pub(crate) target: Target,
    pub(crate) on_notice: Option<NoticeHook>,
    pub(crate) statement_cache_capacity: usize,
    password: Option<PasswordSource>,
    after_connect: Vec<SetUp>,
}

impl Manager {
    /// Takes a connection string as libpq does: a URL, or the `key=value` form.
    ///
    /// Certificate files are read now.
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self::with_target(Target::parse(url)?))
    }

    /// Takes options that were set in code. To verify the server's certificate, add [`tls`](Self::tls).
    pub fn from_config(config: Config) -> Result<Self, Error> {
        Ok(Self::with_target(Target::from_config(config)?))
    }

    fn with_target(target: Target) -> Self {
        Self {
            target,
            on_notice: None,
            statement_cache_capacity: STATEMENT_CACHE_CAPACITY,
            password: None,
            after_connect: Vec::new(),
        }
    }

    /// The options that tokio-postgres knows, as they were read.
    pub fn config(&self) -> &Config {
        self.target.config()
    }

    /// Uses this connector for TLS. The `sslmode` still says whether TLS is used, but the connector
    /// alone says which certificates are accepted.
    #[must_use]
    pub fn tls<T>(mut self, connector: T) -> Self
    where
        T: MakeTlsConnect<TcpStream, Stream: Send + 'static> + Clone + Send + Sync + 'static,
        T::TlsConnect: TlsConnect<TcpStream, Future: Send> + Send + 'static,
    {
        self.target.set_tls(Connector::new(connector));
        self
    }

    /// Fetches the password for each connect, in place of the URL's. A line end after it is dropped.
    ///
    /// The next fetch may give another password, so the server's refusal of one is then retryable.
    #[must_use]
    pub fn password<F, P, E>(self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<P, E>> + Send + 'static,
        P: Into<Vec<u8>>,
        E: Into<BoxError>,
    {
        let source: PasswordSource = Box::new(move || {
            let password = fetch();
            Box::pin(async { password.await.map(Into::into).map_err(Into::into) })
        });
        Self { password: Some(source), ..self }
    }

    /// Adds a step for each new connection, written as `|conn| Box::pin(async move { .. })`. Its
    /// error fails the connect. It runs again whenever the pool has undone a borrower's changes to the session.
    #[must_use]
    pub fn after_connect(
        mut self,
        step: impl for<'a> Fn(&'a mut Connection) -> BoxFuture<'a, Result<(), tokio_postgres::Error>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.after_connect.push(Box::new(step));
        self
    }

    /// Calls `hook` with each notice or warning from the server. Without one they are dropped.
    #[must_use]
    pub fn on_notice(self, hook: impl Fn(&DbError) + Send + Sync + 'static) -> Self {
        Self { on_notice: Some(Arc::new(hook)), ..self }
    }

    /// How many statements each connection caches. The least recently used goes first. Default: 256.
    #[must_use]
    pub fn statement_cache_capacity(self, statement_cache_capacity: usize) -> Self {
        Self { statement_cache_capacity, ..self }
    }

    async fn set_up(&self, connection: &mut Connection) -> Result<(), Error> {
        for step in &self.after_connect {
            step(connection).await.map_err(|error| Error::from(error).prefixed("after_connect failed: "))?;
        }
        connection.session.wire().has_changed_session = false;
        Ok(())
    }

    /// Calls the [`password`](Self::password) callback, if there is one.
    pub(crate) async fn fetch_password(&self) -> Result<Option<Vec<u8>>, Error> {
        let Some(fetch) = &self.password else { return Ok(None) };
        let failed = |error: BoxError| Error::transient(format!("cannot fetch the password: {}", describe(&*error)));
        let mut password = fetch().await.map_err(failed)?;
        while password.pop_if(|byte| b"\r\n".contains(byte)).is_some() {}
        Ok(Some(password))
    }

    /// Logs in on an open stream, and starts the connection's task.
    async fn start_session(&self, link: Link) -> Result<Connection, Error> {
        let Link { stream, login, dialer, endpoint, round_trip } = link;
        let session = Session::new();
        let (client, connection) = login.connect_raw(stream.watched_by(Arc::clone(&session)), Negotiated).await?;
        session.wire().logged_in();

        let canceller = Canceller { token: client.cancel_token(), dialer, endpoint, round_trip };
        let follows_role = self.target.follows_role();
        let driver = Driver { connection, session, on_notice: self.on_notice.clone(), follows_role };
        Ok(Connection::start(client, driver, canceller, self.statement_cache_capacity))
    }
}

impl pool_tokio::Manager for Manager {
    type Connection = Connection;
    type Error = Error;

    const SURVIVES_CANCELLATION: bool = true;

    async fn connect(&self) -> Result<Connection, Error> {
        let password = self.fetch_password().await?;
        let mut connection = self.target.connect(password.as_deref(), |link| self.start_session(link)).await?;
        if let Err(error) = self.set_up(&mut connection).await {
            connection.close().await;
            return Err(error);
        }
        Ok(connection)
    }

    async fn check(&self, connection: &mut Connection) -> Result<(), Error> {
        self.check_shared(connection).await
    }

    async fn reset(&self, connection: &mut Connection) -> Result<(), Error> {
        connection.reset().await?;
        if connection.session.wire().has_changed_session {
            connection.batch_execute(RESTORE_SESSION).await?;
            self.set_up(connection).await?;
        }
        Ok(())
    }

    async fn close(&self, connection: Connection) {
        connection.close().await;
    }

    fn is_broken(&self, connection: &mut Connection) -> bool {
        self.is_unfit(connection)
    }

    fn needs_reset(&self, connection: &mut Connection) -> bool {
        !connection.is_clean()
    }

    fn is_retryable(&self, error: &Error) -> bool {
        error.is_retryable() || self.password.is_some() && error.code() == Some(&SqlState::INVALID_PASSWORD)
    }
}

/// `check` and `is_broken`, for a connection that may be shared.
impl Manager {
    pub(crate) async fn check_shared(&self, connection: &Connection) -> Result<(), Error> {
        self.target.check(connection).await
    }

    pub(crate) fn is_unfit(&self, connection: &Connection) -> bool {
        connection.is_closed() || self.target.has_wrong_role(connection)
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager").field("servers", &self.target.servers).finish_non_exhaustive()
    }
}
