//! The manager for connections to a real Redis.

use pool_tokio::Manager;
use redis::aio::MultiplexedConnection;
use redis::{RedisError, RedisResult};

use crate::load::Echo;

pub struct Redis(redis::Client);

impl Redis {
    pub fn new(url: &str) -> RedisResult<Self> {
        redis::Client::open(url).map(Self)
    }
}

impl Manager for Redis {
    type Connection = MultiplexedConnection;
    type Error = RedisError;

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        self.0.get_multiplexed_async_connection().await
    }

    async fn check(&self, connection: &mut MultiplexedConnection) -> RedisResult<()> {
        redis::cmd("PING").exec_async(connection).await
    }
}

impl Echo for Redis {
    async fn echo(connection: &mut MultiplexedConnection, number: u64) -> RedisResult<u64> {
        redis::cmd("ECHO").arg(number).query_async(connection).await
    }
}
