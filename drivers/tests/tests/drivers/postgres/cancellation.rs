//! What a borrower leaves behind when it is cancelled, fails or panics.

use std::io::Cursor;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use pool_postgres::{Connection, Error, Guard, Manager, Pool};
use pool_servers::Authority;
use pool_tokio::Check;
use tokio::time::{sleep, timeout};

use super::{number, pool_of_one, server, sleepers};
use crate::relay::Relay;
use crate::{TIMEOUT, abandon, cancel_at, run_cancellation_load, wait_until};

/// Only in the first statement of a transaction are these two times the same.
async fn assert_no_transaction(conn: &Connection) {
    let sql = "DO $$ BEGIN ASSERT now() = statement_timestamp(), 'inside a transaction'; END $$";
    timeout(TIMEOUT, conn.batch_execute(sql)).await.expect("waited behind a query").unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_borrower_cancelled_at_any_wait_passes_no_transaction_on() {
    let server = server();
    let pool = pool_of_one(&server.url());
    for limit in 1.. {
        let conn = pool.get().await.unwrap();
        let work = async {
            conn.batch_execute("BEGIN").await.unwrap();
            conn.execute("INSERT INTO numbers VALUES (1)", &[]).await.unwrap();
        };
        let is_finished = cancel_at(limit, work).await.is_some();
        drop(conn);
        assert_no_transaction(&pool.get().await.unwrap()).await;
        if is_finished {
            assert!(limit > 3);
            break;
        }
    }
    assert_eq!((server.sql("SELECT count(*) FROM numbers"), pool.status().connects), ("0".into(), 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_error_or_a_panic_in_a_transaction_costs_no_connection() {
    let server = server();
    let pool = pool_of_one(&server.url());
    pool.run(async |conn| conn.batch_execute("BEGIN; SELECT 1 / 0").await).await.unwrap_err();
    assert_no_transaction(&pool.get().await.unwrap()).await;

    let conn = pool.get_owned().await.unwrap();
    let panics = tokio::spawn(async move {
        conn.batch_execute("BEGIN").await.unwrap();
        std::panic::resume_unwind(Box::new(()))
    });
    assert!(panics.await.is_err());
    wait_until("a rollback that nobody asked for", async || {
        server.sql("SELECT count(*) FROM pg_stat_activity WHERE state LIKE 'idle in%'") == "0"
    })
    .await;
    assert_eq!(pool.status().connects, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn settings_locks_and_temporary_tables_are_undone_and_the_set_up_is_kept() {
    let server = server();
    server.sql("CREATE ROLE guest");
    let manager =
        Manager::new(&server.url()).unwrap().after_connect(|conn| Box::pin(conn.batch_execute("SET a.b = 1")));
    let pool = Pool::builder(manager).max_size(1).build().unwrap();
    let state = async |conn: &Connection| {
        let sql = "SELECT concat_ws(' ', current_setting('a.b'), current_user, to_regclass('scrap'), \
                   (SELECT max(objid) FROM pg_locks WHERE locktype = 'advisory'), \
                   (SELECT max(name) FROM pg_cursors WHERE is_holdable))";
        conn.query_one(sql, &[]).await.unwrap().get::<_, String>(0)
    };
    for sql in [
        "SET a.b = 2",
        "RESET ALL",
        "SET ROLE guest",
        "SELECT set_config('a.b', '2', false)",
        "SELECT pg_advisory_lock(7)",
        "CREATE TEMP TABLE scrap ()",
        "DECLARE rest CURSOR WITH HOLD FOR SELECT 1",
    ] {
        // The last time, the statement comes from the cache and its text is not sent.
        for is_prepared in [false, true, true] {
            let conn = pool.get().await.unwrap();
            if is_prepared {
                conn.execute(&conn.prepare_cached(sql).await.unwrap(), &[]).await.unwrap();
            } else {
                conn.batch_execute(sql).await.unwrap();
            }
            assert_ne!(state(&conn).await, "1 postgres", "{sql}");
            drop(conn);
            assert_eq!(state(&pool.get().await.unwrap()).await, "1 postgres", "{sql}");
        }
    }
    assert_eq!(pool.status().connects, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn abandoned_queries_are_cancelled_and_their_connection_is_kept() {
    let server = server();
    let pool = pool_of_one(&server.url());
    let pipeline = pool.run(async |conn| {
        tokio::try_join!(conn.batch_execute("SELECT pg_sleep(100)"), conn.batch_execute("BEGIN; SELECT pg_sleep(100)"))
    });
    abandon(pipeline, async || sleepers(&server) == 1).await;
    assert_no_transaction(&pool.get().await.unwrap()).await;
    assert_eq!((sleepers(&server), pool.status().connects), (0, 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_discarded_or_detached_connection_leaves_no_query_running() {
    let server = server();
    let pool = pool_of_one(&server.url());
    for end in [Guard::discard, |guard| drop(Guard::detach(guard))] {
        let conn = pool.get().await.unwrap();
        abandon(conn.batch_execute("SELECT pg_sleep(100)"), async || sleepers(&server) == 1).await;
        end(conn);
        wait_until("the query to stop", async || sleepers(&server) == 0).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cancel_that_arrives_late_hits_no_other_request() {
    let server = server();
    let relay = Relay::start(server.port).await;
    let pool = pool_of_one(&relay.url(&server.url()));
    let conn = pool.get().await.unwrap();
    // The query ends by itself while the cancel is on its way, which lands in the middle of the next.
    relay.delay_connections(600);
    assert!(cancel_at(1, conn.batch_execute("SELECT pg_sleep(0.3)")).await.is_none());
    drop(conn);
    pool.get().await.unwrap().batch_execute("SELECT pg_sleep(1)").await.unwrap();
    assert_eq!((relay.connections(), pool.status().connects), (2, 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_unfinished_copy_or_an_unread_stream_holds_nobody_up() {
    let server = server();
    let pool = pool_of_one(&server.url());
    for is_finished in [true, false] {
        let conn = pool.get().await.unwrap();
        let mut copy = Box::pin(conn.copy_in("COPY numbers FROM STDIN").await.unwrap());
        copy.send(Cursor::new(if is_finished { "1\n" } else { "2\n" })).await.unwrap();
        if is_finished {
            copy.as_mut().finish().await.unwrap();
        }
    }
    assert_eq!(number(&pool.get().await.unwrap(), "SELECT sum(number)::int FROM numbers").await, 1);
    assert_eq!(pool.status().connects, 1);

    // This stream outlives its loan, and stops the connection from reading.
    let conn = pool.get().await.unwrap();
    let mut rows = Box::pin(conn.query_raw("SELECT generate_series(1, 1e9::int)", [0; 0]).await.unwrap());
    rows.next().await.unwrap().unwrap();
    drop(conn);
    assert_no_transaction(&pool.get().await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_clean_loan_sends_nothing_but_its_own_queries() {
    let server = server();
    let relay = Relay::start(server.port).await;
    let pool =
        pool_postgres::builder(&relay.url(&server.url())).unwrap().max_size(1).check(Check::Never).build().unwrap();
    let work = async |conn: &mut Connection| {
        let transaction = conn.transaction().await.unwrap();
        transaction.execute(&transaction.prepare_cached("SELECT 1").await.unwrap(), &[]).await.unwrap();
        transaction.batch_execute("SET LOCAL a.b = 1; SELECT set_config('a.c', '1', true)").await.unwrap();
        transaction.commit().await.unwrap();
    };
    let mut conn = pool.get().await.unwrap();
    work(&mut conn).await;
    relay.take_bytes();
    work(&mut conn).await;
    let alone = relay.take_bytes();
    drop(conn);
    for _ in 0..20 {
        work(&mut pool.get().await.unwrap()).await;
    }
    assert_eq!(relay.take_bytes(), 20 * alone);

    // Dropping this statement sends a Close, of 12 bytes and its name, and the return adds nothing to that.
    let conn = pool.get().await.unwrap();
    let statement = conn.prepare("SELECT 2").await.unwrap();
    relay.take_bytes();
    drop((statement, conn));
    pool.get().await.unwrap().check_connection().await.unwrap();
    assert!(relay.take_bytes() <= 12 + 7 + 5 && relay.connections() == 1);
}

/// Odd numbers never get as far as a commit. One in 16 has a slow query.
async fn handler(pool: Pool, id: i32) -> Result<(), Error> {
    let conn = pool.get().await?;
    assert_no_transaction(&conn).await;
    conn.batch_execute("BEGIN").await?;
    let inserted = conn.query_one("INSERT INTO numbers VALUES ($1) RETURNING number", &[&id]).await?;
    assert_eq!(inserted.get::<_, i32>(0), id);
    match id % 16 {
        1 => drop(timeout(Duration::from_millis(2), conn.batch_execute("SELECT pg_sleep(100)")).await.unwrap_err()),
        3 => drop(conn.batch_execute("SELECT 1 / 0").await.unwrap_err()),
        5 => {
            drop(cancel_at(1, conn.batch_execute("SELECT pg_sleep(100)")).await);
            Guard::discard(conn);
        }
        _ if id % 2 == 1 => sleep(Duration::from_millis(1)).await,
        _ => conn.batch_execute("SELECT pg_sleep(0.002); COMMIT").await?,
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn random_cancellation_over_tls_gives_no_wrong_result_and_no_backend_past_the_limit() {
    let (mut server, authority) = (server(), Authority::generate());
    server.require_tls(&authority);
    // The server itself refuses a fifth backend.
    server.sql("CREATE ROLE app LOGIN PASSWORD 'secret' CONNECTION LIMIT 4; GRANT ALL ON numbers TO app");
    let url =
        format!("{}?sslmode=verify-full&sslrootcert={}", server.url_for("app", "secret"), authority.file.display());
    let pool = pool_postgres::builder(&url).unwrap().max_size(4).build().unwrap();

    let handlers = pool.clone();
    let request = move |id| {
        let pool = handlers.clone();
        async move { handler(pool, id).await.unwrap() }
    };
    let finished = run_cancellation_load(request, async || {}).await;
    pool.close_and_wait(TIMEOUT).await.unwrap();

    let committed: Vec<i32> = server.sql("SELECT * FROM numbers").lines().map(|line| line.parse().unwrap()).collect();
    assert!(committed.iter().all(|id| id % 2 == 0), "an abandoned insert was committed");
    assert!(finished.iter().all(|id| id % 2 == 1 || committed.contains(id)), "a commit was lost");
    assert_eq!(pool.status().connect_failures, 0);
    assert_eq!(server.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'app'"), "0");
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn queries_and_cancels_go_through_a_unix_socket() {
    let (server, folder) = (server(), tempfile::tempdir().unwrap());
    crate::relay::listen_at(&folder.path().join(".s.PGSQL.5432"), server.port);
    let url = server.url().replace(&format!("127.0.0.1:{}", server.port), "");
    let pool = pool_of_one(&format!("{url}?host={}", folder.path().display()));
    abandon(pool.run(async |conn| conn.batch_execute("SELECT pg_sleep(100)").await), async || sleepers(&server) == 1)
        .await;
    assert_no_transaction(&pool.get().await.unwrap()).await;
    assert_eq!((sleepers(&server), pool.status().connects), (0, 1));
}
