//! SQLite, which needs no server.

use std::time::Duration;

use pool_sqlx::{Manager, Pool, SqlitePool};
use sqlx::Executor;
use sqlx::sqlite::SqliteConnectOptions;
use tempfile::TempDir;
use tokio::time;

use super::{get_connect_error, pool};
use crate::wait_until;

fn start() -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    let url = format!("sqlite://{}/db?mode=rwc", folder.path().display());
    (folder, url)
}

suite!(sqlx::Sqlite, "?");

#[tokio::test]
async fn an_in_memory_database_outlives_its_connections_and_belongs_to_one_pool() {
    let urls = ["sqlite::memory:", ":memory:", " SQLite::memory:\n", "sqlite://named?mode=memory"];
    let options = [SqliteConnectOptions::new(), SqliteConnectOptions::new().in_memory(true)];
    let mut pools = Vec::new();
    for manager in urls.map(|url| Manager::new(url).unwrap()).into_iter().chain(options.map(Manager::from_options)) {
        let pool = SqlitePool::build(manager, |pool| pool).unwrap();
        pool.execute("CREATE TABLE numbers AS SELECT 7 AS number").await.unwrap();
        // The clock runs the rest of the time, or it would skip ahead while SQLite's threads work.
        time::pause();
        time::sleep(Duration::from_hours(2)).await;
        time::resume();
        wait_until("every connection to be closed", async || pool.status().size() == 0).await;
        let (mut one, mut other) = (pool.acquire().await.unwrap(), pool.acquire().await.unwrap());
        assert_eq!([numbers(&mut *one).await, numbers(&mut *other).await], [[7], [7]]);
        pools.push(pool);
    }
}

#[tokio::test]
async fn the_pools_errors_are_those_of_sqlx() {
    let (folder, url) = start();
    assert!(
        get_connect_error::<sqlx::Sqlite>(&format!("sqlite://{}/db", folder.path().display()))
            .await
            .contains("unable to open")
    );
    let manager = Manager::new(&url).unwrap().after_connect(|conn: &mut sqlx::SqliteConnection| {
        Box::pin(async { conn.execute("CREATE TEMP TABLE numbers AS SELECT 7 AS number").await.map(drop) })
    });
    let pool = SqlitePool::build(manager, |pool| pool.max_size(1)).unwrap();
    pool.warm_up().await.unwrap();
    let mut held = pool.try_acquire().unwrap();
    assert_eq!(numbers(&mut *held).await, [7]);
    time::pause();
    assert!(matches!(pool.begin().await, Err(sqlx::Error::PoolTimedOut)));
}
