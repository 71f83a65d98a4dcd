//! Real queries through the managers that were written for bb8, deadpool and r2d2.

use std::sync::Arc;
use std::time::Duration;

use bb8_redis::redis::{self, AsyncCommands};
use diesel::connection::{AnsiTransactionManager, SimpleConnection, TransactionManager};
use diesel::dsl::{select, sql};
use diesel::sql_types::Integer;
use diesel_async::pooled_connection::AsyncDieselConnectionManager;
use diesel_async::{AsyncPgConnection, TransactionManager as _};
use pool_tests::servers::{Postgres, Redis};
use pool_tokio::{Bb8, Blocking, Check, Deadpool, DeadpoolObject, Guard, Manager, Pool, R2d2};
use r2d2_sqlite::SqliteConnectionManager;
use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;

/// Checks at each checkout, as the other pools do, so that a test need not wait out the idle time.
fn checked_pool<M: Manager>(manager: M) -> Pool<M> {
    Pool::builder(manager).max_size(1).check(Check::Always).build().unwrap()
}

fn bb8_postgres(url: &str) -> Pool<Bb8<bb8_postgres::PostgresConnectionManager<NoTls>>> {
    checked_pool(Bb8::new(bb8_postgres::PostgresConnectionManager::new(url.parse().unwrap(), NoTls)))
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn bb8_postgres_reuses_a_connection_and_outlives_a_restart() {
    let mut server = Postgres::start();
    let pool = bb8_postgres(&server.url());
    let backend = async || {
        let row = pool.run(async |client| client.query_one("SELECT pg_backend_pid()", &[]).await).await;
        row.unwrap().get::<_, i32>(0)
    };
    let first = backend().await;
    assert_eq!(backend().await, first);
    server.restart();
    assert_ne!(backend().await, first);

    let error = bb8_postgres(&server.url_for("postgres", "wrong")).warm_up().await.unwrap_err();
    assert_eq!(error.cause().unwrap().code(), Some(&SqlState::INVALID_PASSWORD));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn deadpool_postgres_keeps_prepared_statements_and_leaks_no_cache() {
    let server = Postgres::start();
    let pool = checked_pool(Deadpool::new(deadpool_postgres::Manager::new(server.url().parse().unwrap(), NoTls)));
    let mut caches = Vec::new();
    let mut borrow = async || {
        let client = pool.get().await.unwrap();
        let statement = client.prepare_cached("SELECT count(*) FROM pg_prepared_statements").await.unwrap();
        assert_eq!(client.query_one(&statement, &[]).await.unwrap().get::<_, i64>(0), 1);
        caches.push(Arc::clone(&client.statement_cache));
        client
    };
    drop(borrow().await);
    Guard::discard(borrow().await);
    drop(DeadpoolObject::take(Guard::detach(borrow().await)));
    drop(borrow().await);
    pool.clear();
    borrow().await.batch_execute("SELECT pg_terminate_backend(pg_backend_pid())").await.unwrap_err();
    pool.close_and_wait(Duration::MAX).await.unwrap();

    caches.dedup_by(|one, other| Arc::ptr_eq(one, other));
    // The manager holds a weak reference to each cache until that is detached.
    assert_eq!(caches.iter().map(Arc::weak_count).collect::<Vec<_>>(), [0; 4]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn bb8_redis_outlives_a_restart() {
    let mut server = Redis::start();
    let pool = checked_pool(Bb8::new(bb8_redis::RedisConnectionManager::new(server.url()).unwrap()));
    let count = async || pool.run(async |conn| conn.incr::<_, _, u32>("count", 1).await).await.unwrap();
    assert_eq!([count().await, count().await], [1, 2]);
    server.restart();
    assert_eq!((count().await, pool.status().connects), (1, 2));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn deadpool_redis_forgets_the_last_borrowers_watch() {
    let server = Redis::start();
    let pool = Pool::builder(Deadpool::new(deadpool_redis::Manager::new(server.url()).unwrap()));
    let pool = pool.max_size(1).build().unwrap();
    pool.run(async |conn| redis::cmd("WATCH").arg("count").exec_async(&mut **conn).await).await.unwrap();
    server.command(&["SET", "count", "1"]);
    // With the watch still on, this transaction would be refused, and give `None`.
    let increment = pool.run(async |conn| redis::pipe().atomic().incr("count", 1).query_async(&mut **conn).await);
    assert_eq!((increment.await.unwrap(), pool.status().connects), (Some((2,)), 1));
}

#[test]
fn r2d2_sqlite_serves_threads() {
    let folder = tempfile::tempdir().unwrap();
    let manager = SqliteConnectionManager::file(folder.path().join("db"))
        .with_init(|conn| conn.execute_batch("PRAGMA busy_timeout = 60000; PRAGMA synchronous = OFF"));
    let pool = pool_std::Pool::builder(R2d2::new(manager)).max_size(2).build().unwrap();
    pool.get().unwrap().execute_batch("CREATE TABLE numbers (number)").unwrap();
    std::thread::scope(|scope| {
        for number in 1..=8 {
            let pool = &pool;
            scope.spawn(move || pool.run(|conn| conn.execute("INSERT INTO numbers VALUES (?1)", [number])).unwrap());
        }
    });
    assert_eq!(pool.get().unwrap().query_row("SELECT sum(number) FROM numbers", [], |row| row.get(0)), Ok(36));
}

#[tokio::test]
async fn r2d2_sqlite_serves_tasks() {
    let pool = checked_pool(Blocking::new(R2d2::new(SqliteConnectionManager::memory())));
    pool.get().await.unwrap().interact(|conn| conn.execute_batch("CREATE TEMP TABLE t AS SELECT 42")).await.unwrap();
    let read = |conn: &mut rusqlite::Connection| conn.query_row("SELECT * FROM t", [], |row| row.get(0));
    assert_eq!(pool.get().await.unwrap().interact(read).await, Ok(42));
}

#[test]
fn diesel_drops_a_connection_that_is_returned_inside_a_transaction() {
    use diesel::RunQueryDsl;

    let manager = diesel::r2d2::ConnectionManager::<diesel::SqliteConnection>::new(":memory:");
    let pool = pool_std::Pool::builder(R2d2::new(manager)).max_size(1).build().unwrap();
    // Each connection has a database of its own.
    let tables = || pool.run(|conn| select(sql::<Integer>("count(*) FROM sqlite_master")).get_result::<i32>(conn));
    pool.run(|conn| conn.batch_execute("CREATE TABLE numbers (number)")).unwrap();
    assert_eq!(tables().unwrap(), 1);
    AnsiTransactionManager::begin_transaction(&mut *pool.get().unwrap()).unwrap();
    assert_eq!(tables().unwrap(), 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn diesel_async_drops_a_connection_that_is_returned_inside_a_transaction() {
    async fn exercise<M: Manager<Error: std::fmt::Debug>>(
        manager: M,
        unwrap: fn(&mut M::Connection) -> &mut AsyncPgConnection,
    ) {
        let pool = Pool::builder(manager).max_size(1).build().unwrap();
        let backend = async || {
            let query = select(sql::<Integer>("pg_backend_pid()"));
            let pid = pool.run(async |conn| diesel_async::RunQueryDsl::get_result::<i32>(query, unwrap(conn)).await);
            pid.await.unwrap()
        };
        let first = backend().await;
        assert_eq!(backend().await, first);
        diesel_async::AnsiTransactionManager::begin_transaction(unwrap(&mut pool.get().await.unwrap())).await.unwrap();
        assert_ne!(backend().await, first);
    }

    let server = Postgres::start();
    let manager = || AsyncDieselConnectionManager::<AsyncPgConnection>::new(server.url());
    exercise(Bb8::new(manager()), |conn| conn).await;
    exercise(Deadpool::new(manager()), |object| object).await;
}
