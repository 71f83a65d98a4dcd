//! The shared pool.

use pool_redis::redis::{self, AsyncCommands, cmd};
use pool_servers::Redis;

use crate::{run_cancellation_load, wait_until};

#[tokio::test]
#[ignore = "needs Redis"]
async fn commands_that_would_change_or_block_a_shared_connection_are_refused() {
    let server = Redis::start();
    let mut shared = pool_redis::connect_shared(&server.url()).await.unwrap();
    for line in
        ["WATCH a", "multi", "SELECT 1", "BLPOP a 0", "XREAD BLOCK 0 STREAMS a $", "CLIENT reply off", "AUTH secret"]
    {
        let command = redis::Cmd::new().arg(line.split(' ').collect::<Vec<_>>()).take();
        let alone = command.exec_async(&mut shared).await;
        for error in [alone, redis::pipe().add_command(command).exec_async(&mut shared).await].map(Result::unwrap_err) {
            assert!(error.to_string().contains("a connection of its own") && !error.to_string().contains("secret"));
        }
    }
    cmd("XREAD").arg(&["STREAMS", "block", "0"]).exec_async(&mut shared).await.unwrap();
    assert_eq!(redis::pipe().atomic().incr("a", 1).incr("a", 1).query_async(&mut shared).await, Ok((1, 2)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn one_shared_connection_serves_a_crowd_that_cancels_and_is_replaced_after_a_restart() {
    let mut server = Redis::start();
    let mut shared = pool_redis::connect_shared(&server.url()).await.unwrap();
    let handlers = shared.clone();
    let request = move |id: i32| {
        let mut shared = handlers.clone();
        async move {
            for _ in 0..8 {
                assert_eq!(cmd("ECHO").arg(id).query_async(&mut shared).await, Ok(id));
            }
        }
    };
    run_cancellation_load(request, async || {}).await;
    assert_eq!(shared.pool().status().connections.connects, 1);
    server.restart();
    wait_until("a new connection", async || shared.incr("count", 1).await == Ok(1)).await;
}
