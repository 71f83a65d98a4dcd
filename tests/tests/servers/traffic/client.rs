//! One manager for both servers and both runtimes, which counts what it does.

use std::io::{Error, Result};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio_postgres::types::Type;

#[derive(Clone)]
pub enum Address {
    Redis { port: u16 },
    Postgres { url: String },
}

pub enum Client {
    /// A bare socket. A multiplexing client would hide a reply that was left for the next borrower.
    Redis(BufReader<TcpStream>),
    Postgres(tokio_postgres::Client),
}

/// A number that no other request has.
pub fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// tokio-postgres keeps the server's own words in the source.
fn flatten(error: tokio_postgres::Error) -> Error {
    Error::other(std::error::Error::source(&error).unwrap_or(&error).to_string())
}

impl Client {
    pub async fn echo(&mut self, number: u64) -> Result<u64> {
        match self {
            Self::Redis(stream) => {
                stream.write_all(format!("ECHO {number}\r\n").as_bytes()).await?;
                let mut lines = stream.lines();
                let header = lines.next_line().await?.ok_or(std::io::ErrorKind::UnexpectedEof)?;
                if !header.starts_with('$') {
                    return Err(Error::other(header));
                }
                lines.next_line().await?.unwrap_or_default().parse().map_err(Error::other)
            }
            Self::Postgres(client) => {
                let row = client.query_typed_one("select $1", &[(&number.cast_signed(), Type::INT8)]).await;
                Ok(row.map_err(flatten)?.get::<_, i64>(0).cast_unsigned())
            }
        }
    }

    async fn ping(&mut self) -> Result<()> {
        let number = unique_number();
        if self.echo(number).await? == number { Ok(()) } else { Err(Error::other("a reply was left unread")) }
    }
}

#[derive(Clone)]
pub struct Dialer {
    pub address: Address,
    /// Does the I/O of the blocking pool too.
    pub runtime: Handle,
    pub dials: Arc<AtomicU32>,
}

impl Dialer {
    async fn dial(&self) -> Result<Client> {
        self.dials.fetch_add(1, Relaxed);
        match &self.address {
            Address::Redis { port } => {
                let mut client = Client::Redis(BufReader::new(TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).await?));
                // A Redis at its limit accepts, and says no afterwards.
                client.ping().await?;
                Ok(client)
            }
            Address::Postgres { url } => {
                let (client, connection) =
                    tokio_postgres::connect(url, tokio_postgres::NoTls).await.map_err(flatten)?;
                tokio::spawn(connection);
                Ok(Client::Postgres(client))
            }
        }
    }
}

impl pool_tokio::Manager for Dialer {
    type Connection = Client;
    type Error = Error;

    async fn connect(&self) -> Result<Client> {
        self.dial().await
    }

    async fn check(&self, client: &mut Client) -> Result<()> {
        client.ping().await
    }
}

impl pool_std::Manager for Dialer {
    type Connection = Client;
    type Error = Error;

    fn connect(&self) -> Result<Client> {
        self.runtime.block_on(self.dial())
    }

    fn check(&self, client: &mut Client) -> Result<()> {
        self.runtime.block_on(client.ping())
    }
}
