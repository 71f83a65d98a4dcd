//! pool-sqlx. What holds for every database is written once, in `suite`.

#[macro_use]
mod suite;

mod sqlite;

use futures_util::{FutureExt, StreamExt};
use pool_servers::{MariaDb, Postgres};
use pool_sqlx::{Database, Manager, Pool};
use pool_tokio::Check;
use sqlx::Executor;

use crate::relay::Relay;
use crate::{abandon, wait_until};

/// With no checks, so that only the resets can put a connection right.
fn pool<DB: Database>(url: &str, max_size: u32) -> Pool<DB> {
    Pool::build(Manager::new(url).unwrap(), |pool| pool.max_size(max_size).check(Check::Never)).unwrap()
}

async fn get_connect_error<DB: Database>(url: &str) -> String {
    crate::get_connect_error(Manager::<DB>::new(url).unwrap()).await;
    let error = Pool::<DB>::connect(url).await.unwrap_err();
    assert!(error.as_database_error().unwrap().code().is_some());
    error.to_string()
}

/// Clean loans of each kind must send no more than the same queries do on a connection of their own.
async fn assert_no_extra_traffic<DB: Database>(url: &str, port: u16) {
    let relay = Relay::start(port).await;
    let pool = pool::<DB>(&relay.url(url), 1);
    let mut sent = Vec::new();
    pool.warm_up().await.unwrap();
    relay.take_bytes();
    for _ in 0..4 {
        pool.fetch_one("SELECT 1").await.unwrap();
        sent.push(relay.take_bytes());
        pool.acquire().await.unwrap().fetch_all("-- a comment\n select 1;").await.unwrap();
        let mut transaction = pool.begin().await.unwrap();
        transaction.execute("SELECT 1").await.unwrap();
        transaction.commit().await.unwrap();
        sent.push(relay.take_bytes());
    }
    assert_eq!(sent, sent[..2].repeat(4));
    // The statements, each with a header of at most 6 bytes. BEGIN and COMMIT have 11 letters.
    assert!(sent[0] <= 8 + 6 && sent[1] <= 23 + 8 + 11 + 4 * 6, "{sent:?}");
}

mod postgres {
    use super::*;

    fn start() -> (Postgres, String) {
        let server = Postgres::start();
        let url = server.url();
        (server, url)
    }

    suite!(sqlx::Postgres, "$1", #[ignore = "needs PostgreSQL"]);
    server_suite!(
        sqlx::Postgres,
        #[ignore = "needs PostgreSQL"],
        sleep: "pg_sleep",
        count: "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()",
        open: "SELECT count(*) FROM pg_stat_activity WHERE state LIKE 'idle in%'",
        asleep: "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    );
}

mod mysql {
    use super::*;

    fn start() -> (MariaDb, String) {
        let server = MariaDb::start();
        let url = server.url();
        (server, url)
    }

    suite!(sqlx::MySql, "?", #[ignore = "needs MariaDB"]);
    server_suite!(
        sqlx::MySql,
        #[ignore = "needs MariaDB"],
        sleep: "sleep",
        count: "SELECT count(*) FROM information_schema.processlist WHERE id <> connection_id() AND command NOT IN ('Quit', 'Killed')",
        // INNODB_TRX is refreshed only after a pause in the queries that read it.
        open: "SELECT count(*) FROM information_schema.innodb_trx; DO sleep(0.15)",
        asleep: "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'"
    );

    /// sqlx then waits for replies that never come. Waiting with it would outlast the next caller's timeout.
    #[tokio::test]
    #[ignore = "needs MariaDB"]
    async fn a_connection_on_which_sqlx_has_lost_count_gives_up_its_slot() {
        let (_server, url) = start();
        let pool = pool::<sqlx::MySql>(&url, 1);
        let assert_serves = async || {
            assert_eq!(sqlx::query_scalar::<_, i32>("SELECT 7").fetch_one(&pool).await.unwrap(), 7);
        };
        for parameters in 1..=6 {
            let sql = sqlx::AssertSqlSafe(format!("DO {}", vec!["?"; parameters].join(", ")));
            let query = (0..parameters).fold(sqlx::query(sql), |query, _| query.bind(1));
            crate::cancel_at(1, query.execute(&mut *pool.acquire().await.unwrap())).await;
            assert_serves().await;
        }

        // Stopped in the middle of a row, sqlx takes the row's text for the length of the next.
        // Now and then the server keeps up with the reader, and the whole row comes in one poll.
        wait_until("a stop inside a row", async || {
            let mut conn = pool.acquire().await.unwrap();
            let mut rows = conn.fetch("SELECT repeat('~', if(seq = 1, 1, 8000000)) FROM seq_1_to_2");
            rows.next().await.unwrap().unwrap();
            let is_inside = rows.next().now_or_never().is_none();
            drop(rows);
            drop(conn);
            assert_serves().await;
            is_inside
        })
        .await;
    }
}
