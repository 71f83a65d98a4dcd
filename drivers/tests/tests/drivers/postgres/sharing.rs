//! The shared pool.

use pool_postgres::{Manager, SharedPool};

use super::{server, sleepers};
use crate::{TIMEOUT, abandon, run_cancellation_load, wait_until};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn statements_that_would_change_a_shared_connection_are_refused() {
    let server = server();
    let shared = pool_postgres::connect_shared(&server.url()).await.unwrap();
    for sql in
        ["BEGIN", " start transaction", ";BEGIN", "/* /* */ SELECT */ BEGIN", "-- SELECT\nSET a.b = 1", "/* SELECT"]
    {
        let error = shared.execute(sql, &[]).await.unwrap_err();
        assert!(error.to_string().starts_with("a shared connection runs only"), "{sql}: {error}");
    }
    assert!(shared.execute("SELECT 1; BEGIN", &[]).await.unwrap_err().to_string().contains("multiple commands"));
    for sql in ["SELECT set_config('a.b', '1', false)", "SELECT pg_advisory_lock(1)", "SELECT 1 INTO TEMP t"] {
        assert!(shared.execute(sql, &[]).await.unwrap_err().to_string().contains("takes no setting"), "{sql}");
    }
    for sql in ["select 1", "/* é */ -- two\r\n (SELECT 1)"] {
        assert_eq!(shared.query(sql, &[]).await.unwrap().len(), 1);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_shared_pool_outlives_a_new_column_an_abandoned_query_and_a_restart() {
    let mut server = server();
    let shared = pool_postgres::connect_shared(&server.url()).await.unwrap();
    assert!(shared.query_opt("SELECT * FROM numbers", &[]).await.unwrap().is_none());
    server.sql("ALTER TABLE numbers ADD name text; INSERT INTO numbers VALUES (1)");
    assert_eq!(shared.query_one("SELECT * FROM numbers", &[]).await.unwrap().len(), 2);

    abandon(shared.execute("SELECT pg_sleep(100)", &[]), async || sleepers(&server) == 1).await;
    wait_until("the query to stop", async || sleepers(&server) == 0).await;

    server.restart();
    wait_until("a new connection", async || shared.execute("SELECT 1", &[]).await.is_ok()).await;
    assert_eq!(shared.pool().status().connections.connects, 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn random_cancellation_on_shared_connections_gives_each_caller_its_own_row() {
    let server = server();
    server.sql("CREATE ROLE app LOGIN PASSWORD 'secret' CONNECTION LIMIT 3");
    let manager = Manager::new(&server.url_for("app", "secret")).unwrap();
    let shared = SharedPool::build(manager, |pool| pool.max_size(3).max_borrowers(4)).unwrap();
    let handlers = shared.clone();
    let request = move |id: i32| {
        let shared = handlers.clone();
        async move {
            if id % 100 == 0 {
                shared.pool().rotate();
            }
            shared.execute("SELECT 1 / ($1::int - $1::int)", &[&id]).await.unwrap_err();
            let row = shared.query_one("SELECT $1::int, pg_sleep(0.001)", &[&id]).await.unwrap();
            assert_eq!(row.get::<_, i32>(0), id);
        }
    };
    run_cancellation_load(request, async || {}).await;
    shared.pool().close_and_wait(TIMEOUT).await.unwrap();
    let status = shared.pool().status().connections;
    assert!(status.connects > 3 && status.connect_failures == 0, "{status:?}");
}
