//! What a borrower leaves behind.

use std::time::Duration;

use pool_redis::redis::{self, AsyncCommands, RedisResult, cmd};
use pool_redis::{Manager, Pool};
use pool_servers::Redis;
use pool_tokio::Check;
use tokio::time::timeout;

use crate::relay::Relay;
use crate::{abandon, cancel_at, run_cancellation_load, wait_until};

fn pool(url: &str, max_size: u32) -> Pool {
    Pool::build(Manager::new(url).unwrap(), |pool| pool.max_size(max_size).check(Check::Never)).unwrap()
}

/// Takes the guard as any code written for redis-rs would. Gives `None` if a watch made it fail.
async fn increment(conn: &mut impl AsyncCommands, key: &str) -> Option<(i32,)> {
    redis::pipe().atomic().incr(key, 1).query_async(conn).await.unwrap()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn nothing_that_a_borrower_leaves_reaches_the_next() {
    let server = Redis::start();
    let pool = pool(&format!("{}/2", server.url()), 1);
    let leftovers = [
        ("WATCH count", true),
        ("multi, INCR count", true),
        ("Select 5", true),
        ("WATCH count, EXEC", true),
        ("WATCH count, MULTI, UNWATCH", true),
        ("MULTI, SELECT 5, EXEC", true),
        ("MULTI, NONSENSE, EXEC", true),
        ("SUBSCRIBE news", false),
        ("RESET", false),
    ];
    for ((leftover, is_kept), is_pipeline) in leftovers.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        let mut conn = pool.get().await.unwrap();
        let connects = pool.status().connects;
        let mut pipeline = redis::pipe();
        for command in leftover.split(", ") {
            pipeline.add_command(redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).take());
        }
        if is_pipeline {
            drop(pipeline.exec_async(&mut conn).await);
        } else {
            for command in pipeline.cmd_iter() {
                drop(command.exec_async(&mut conn).await);
            }
        }
        server.command(&["-n", "2", "SET", "count", "41"]);
        drop(conn);
        assert_eq!(increment(&mut pool.get().await.unwrap(), "count").await, Some((42,)), "{leftover}");
        assert_eq!(pool.status().connects == connects, is_kept, "{leftover}");
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_cancelled_blocking_command_takes_nothing() {
    let server = Redis::start();
    let pool = pool(&server.url(), 1);
    let is_blocked = || server.command(&["INFO", "clients"]).contains("blocked_clients:1");
    for command in [cmd("blpop").arg("jobs").arg(0), cmd("XREAD").arg(&["Block", "0", "STREAMS", "log", "$"])] {
        let mut conn = pool.get().await.unwrap();
        abandon(command.exec_async(&mut conn), async || is_blocked()).await;
        wait_until("the server to hear, with the guard still held", async || !is_blocked()).await;
        server.command(&["RPUSH", "jobs", "first"]);
        drop(conn);
        assert_eq!(pool.get().await.unwrap().lpop("jobs", None).await, Ok("first".to_owned()));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_clean_loan_sends_nothing_but_its_own_commands() {
    let server = Redis::start();
    let relay = Relay::start(server.port).await;
    let pool = pool(&relay.url(&server.url()), 1);
    let mut sent = Vec::new();
    pool.warm_up().await.unwrap();
    relay.take_bytes();
    for _ in 0..5 {
        let mut conn = pool.get().await.unwrap();
        cmd("WATCH").arg("count").exec_async(&mut conn).await.unwrap();
        increment(&mut conn, "count").await.unwrap();
        cmd("MULTI").exec_async(&mut conn).await.unwrap();
        cmd("EXEC").exec_async(&mut conn).await.unwrap();
        sent.push(relay.take_bytes());
    }
    assert_eq!(sent, [sent[0]; 5]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_connection_that_the_server_closed_is_not_lent_even_with_no_check() {
    let mut server = Redis::start();
    let pool = pool(&server.url(), 1);
    pool.warm_up().await.unwrap();
    server.restart();
    wait_until("a new connection", async || pool.get().await.is_ok() && pool.status().connects == 2).await;
    assert_eq!(increment(&mut pool.get().await.unwrap(), "count").await, Some((1,)));
}

/// Odd numbers leave something behind, and never get as far as an EXEC.
async fn handler(pool: Pool, id: i32) -> RedisResult<()> {
    let mut conn = pool.get().await?;
    assert_eq!(conn.get::<_, String>("database").await?, "zero");
    conn.incr::<_, _, ()>("contended", 1).await?;
    match id % 8 {
        1 => cmd("SELECT").arg(1).exec_async(&mut conn).await?,
        3 => cmd("WATCH").arg("contended").exec_async(&mut conn).await?,
        5 => drop(timeout(Duration::from_millis(2), conn.blpop::<_, ()>("nothing", 0.0)).await),
        _ => {
            cmd("MULTI").exec_async(&mut conn).await?;
            conn.sadd::<_, _, ()>("committed", id).await?;
            if id % 2 == 0 {
                assert_eq!(cmd("EXEC").query_async(&mut conn).await, Ok(Some((1,))));
            } else {
                drop(cancel_at(1, cmd("DISCARD").exec_async(&mut conn)).await);
            }
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn random_cancellation_gives_no_wrong_result_and_no_client_past_the_limit() {
    let server = Redis::start();
    let mut observer = pool(&server.url(), 1).get().await.unwrap();
    observer.set::<_, _, ()>("database", "zero").await.unwrap();
    let pool = pool(&server.url(), 4);
    let request = move |id| {
        let pool = pool.clone();
        async move { handler(pool, id).await.unwrap() }
    };
    let mut most = 0;
    let finished = run_cancellation_load(request, async || {
        let clients: String = cmd("CLIENT").arg("LIST").query_async(&mut observer).await.unwrap();
        most = most.max(clients.lines().count() - 1);
    })
    .await;
    let committed: Vec<i32> = observer.smembers("committed").await.unwrap();
    assert!(committed.iter().all(|id| id % 2 == 0) && finished.iter().all(|id| id % 2 == 1 || committed.contains(id)));
    assert_eq!(most, 4);
}
