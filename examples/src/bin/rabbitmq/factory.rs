//! A JMS-style connection factory: connections for any user under one maximum, each with a pool of
//! channels as its sessions.

use std::sync::Arc;

use lapin::options::{BasicAckOptions, BasicRecoverOptions, QueueDeclareOptions};
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::uri::{AMQPUri, AMQPUserInfo};
use lapin::{Channel, Connection, ConnectionProperties};
use pool_tokio::{KeyedPool, Manager, Purge, Settings, SettingsError, WithSessions};

/// The password is part of the key, so a wrong one never gets a connection that a right one opened.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub user: String,
    pub password: String,
}

pub type Factory = KeyedPool<Login, WithSessions<Broker, Sessions>>;

/// WebSphere's settings, except that one broken connection condemns the rest, as a restart does.
pub fn factory(broker: AMQPUri, max_connections: u32) -> Result<Factory, SettingsError> {
    let manager = move |login: &Login| {
        let mut uri = broker.clone();
        uri.authority.userinfo = AMQPUserInfo { username: login.user.clone(), password: login.password.clone() };
        WithSessions::new(Broker(uri), Settings::websphere(), |connection| Sessions(Arc::clone(connection)))
            .expect("a preset is valid")
    };
    Factory::builder(manager).settings(Settings::websphere()).max_size(max_connections).purge(Purge::Pool).build()
}

/// Puts a message on a queue, as `login`.
pub async fn send(factory: &Factory, login: &Login, queue: &str, body: &[u8]) -> anyhow::Result<()> {
    in_transaction(factory, login, queue, async |channel| {
        channel.basic_publish("".into(), queue.into(), Default::default(), body, Default::default()).await.map(drop)
    })
    .await
}

/// Takes the next message off a queue, as `login`.
pub async fn receive(factory: &Factory, login: &Login, queue: &str) -> anyhow::Result<Option<Vec<u8>>> {
    in_transaction(factory, login, queue, async |channel| {
        let Some(message) = channel.basic_get(queue.into(), Default::default()).await? else { return Ok(None) };
        message.ack(BasicAckOptions::default()).await?;
        Ok(Some(message.delivery.data))
    })
    .await
}

async fn in_transaction<T>(
    factory: &Factory,
    login: &Login,
    queue: &str,
    work: impl AsyncFnOnce(&Channel) -> lapin::Result<T>,
) -> anyhow::Result<T> {
    // A plain guard will do for the connection: whatever can be left half done is in the session.
    let connection = factory.for_key(login).get_owned().await?;
    let transaction = connection.sessions().run(async |channel| {
        channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), Default::default()).await?;
        let result = work(channel).await?;
        channel.tx_commit().await.map(|()| result)
    });
    Ok(transaction.await?)
}

/// Opens one user's connections.
pub struct Broker(AMQPUri);

impl Manager for Broker {
    type Connection = Arc<Connection>;
    type Error = lapin::Error;

    async fn connect(&self) -> lapin::Result<Arc<Connection>> {
        Connection::connect_uri(self.0.clone(), ConnectionProperties::default()).await.map(Arc::new)
    }

    fn is_broken(&self, connection: &mut Arc<Connection>) -> bool {
        !connection.status().connected()
    }

    /// The broker has answered and said no, as it does to a wrong password.
    fn is_retryable(&self, error: &lapin::Error) -> bool {
        !error.is_amqp_error()
    }

    /// A drop would leave the connection open for as long as anybody held one of its channels.
    async fn close(&self, connection: Arc<Connection>) {
        drop(connection.close(REPLY_SUCCESS, "".into()).await);
    }
}

/// Opens one connection's transacted channels.
pub struct Sessions(Arc<Connection>);

impl Manager for Sessions {
    type Connection = Channel;
    type Error = lapin::Error;

    async fn connect(&self) -> lapin::Result<Channel> {
        let channel = self.0.create_channel().await?;
        channel.tx_select().await?;
        Ok(channel)
    }

    /// Forgets what was published, and gives back what was received.
    async fn reset(&self, channel: &mut Channel) -> lapin::Result<()> {
        channel.tx_rollback().await?;
        channel.basic_recover(BasicRecoverOptions { requeue: true }).await
    }

    /// A closure that succeeds has committed. One that fails is reset whatever this says.
    fn needs_reset(&self, _: &mut Channel) -> bool {
        false
    }

    fn is_broken(&self, channel: &mut Channel) -> bool {
        !channel.status().connected()
    }

    async fn close(&self, channel: Channel) {
        drop(channel.close(REPLY_SUCCESS, "".into()).await);
    }
}
