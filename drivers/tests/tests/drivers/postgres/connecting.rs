//! TLS, passwords, hooks and several hosts.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use pool_postgres::tokio_postgres::error::SqlState;
use pool_postgres::{Manager, Pool};
use pool_servers::{Authority, Postgres};
use pool_tokio::{Check, Manager as _};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::number;
use crate::redis::trusting;
use crate::wait_until;

async fn get_connect_error(url: &str) -> String {
    crate::get_connect_error(Manager::new(url).unwrap()).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_sslmode_verifies_what_libpq_does() {
    let (mut server, authority, stranger) = (Postgres::start(), Authority::generate(), Authority::generate());
    assert!(get_connect_error(&format!("{}?sslmode=require", server.url())).await.contains("does not offer"));
    server.require_tls(&authority);
    let [root, wrong] = [&authority, &stranger].map(|authority| format!("sslrootcert={}", authority.file.display()));
    let url = |options: &str| format!("{}?{options}", server.url());
    let misnamed = |options: &str| url(&format!("hostaddr=127.0.0.1&{options}")).replace("@127.0.0.1", "@db.invalid");

    for url in [
        url(""),
        url("sslmode=require&channel_binding=require"),
        url(&format!("SSLMode=Verify-Full&{root}\n")),
        misnamed(&format!("sslmode=verify-ca&{root}")),
    ] {
        let pool = pool_postgres::connect(&url).await.unwrap();
        let sql = "SELECT ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        assert_eq!(number(&pool.get().await.unwrap(), sql).await, 1);
    }
    for (url, cause) in [
        (url("sslmode=disable"), "no encryption"),
        (url("sslmode=verify-full"), "invalid peer certificate"),
        (url(&format!("sslmode=require&{wrong}")), "invalid peer certificate"),
        (misnamed(&format!("sslmode=verify-full&{root}")), "not valid for name"),
    ] {
        let message = get_connect_error(&url).await;
        assert!(message.contains(cause), "{message}");
    }

    server.sql("CREATE ROLE certified LOGIN");
    let user = authority.client("certified");
    let login = format!("host=127.0.0.1 port={} user=certified dbname=postgres", server.port);
    let files = format!("sslcert='{0}' sslkey='{0}'", user.file.display());
    pool_postgres::connect(&format!("{login} {files}")).await.unwrap();

    let with =
        |authority| Manager::new(&url("sslmode=require")).unwrap().tls(MakeRustlsConnect::new(trusting(authority)));
    assert!(with(&authority).connect().await.is_ok() && with(&stranger).connect().await.is_err());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_wrong_password_or_database_is_not_retryable_and_an_outage_is() {
    let mut server = Postgres::start();
    let message = get_connect_error(&server.url_for("postgres", "mistyped")).await;
    assert!(message.contains("password authentication failed") && !message.contains("mistyped"), "{message}");
    assert!(
        get_connect_error(&format!("{}_missing", server.url())).await.contains("\"postgres_missing\" does not exist")
    );
    assert!(
        get_connect_error(&format!("postgres://postgres@127.0.0.1:{}", server.port)).await.contains("password missing")
    );
    let error = pool_postgres::connect(&server.url_for("postgres", "mistyped")).await.unwrap_err();
    assert_eq!(error.code(), Some(&SqlState::INVALID_PASSWORD));

    server.kill();
    let manager = Manager::new(&server.url()).unwrap();
    let error = manager.connect().await.unwrap_err();
    assert!(manager.is_retryable(&error) && error.to_string().contains(&server.port.to_string()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_connect_fetches_the_password_and_runs_the_hook() {
    let server = Postgres::start();
    server.sql("CREATE ROLE app LOGIN PASSWORD 'first'");
    let passwords = Mutex::new(vec!["second\n", "first"]);
    let manager = Manager::new(&server.url_for("app", "unused"))
        .unwrap()
        .password(move || std::future::ready(passwords.lock().unwrap().pop().ok_or("the vault is sealed")))
        .after_connect(|conn| Box::pin(conn.batch_execute("SET app.answer = 42")));
    let pool = Pool::builder(manager).build().unwrap();
    let first = pool.get().await.unwrap();
    server.sql("ALTER ROLE app PASSWORD 'second'");
    for conn in [&pool.get().await.unwrap(), &first] {
        assert_eq!(number(conn, "SELECT current_setting('app.answer')::int").await, 42);
    }
    assert_eq!(
        pool.manager().connect().await.unwrap_err().to_string(),
        "cannot fetch the password: the vault is sealed"
    );

    let failing =
        Manager::new(&server.url()).unwrap().after_connect(|conn| Box::pin(conn.batch_execute("SELECT 1 / 0")));
    assert_eq!(failing.connect().await.unwrap_err().to_string(), "after_connect failed: ERROR: division by zero");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_pool_follows_the_primary_past_a_silent_host() {
    let first = Postgres::start();
    let second = first.start_standby();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("@127.0.0.1:{},127.0.0.1:{},", silent.local_addr().unwrap().port(), second.port);
    let url = format!("{}?target_session_attrs=read-write", first.url().replace('@', &hosts));
    // With no check, only the server's own report can tell the pool of the demotion.
    let pool = pool_postgres::builder(&url).unwrap().check(Check::Never).build().unwrap();
    let port = async || number(&pool.get().await.unwrap(), "SELECT inet_server_port()").await;
    assert_eq!(port().await, i32::from(first.port));

    drop(silent);
    second.sql("SELECT pg_promote()");
    first.sql("ALTER SYSTEM SET default_transaction_read_only = on");
    first.sql("SELECT pg_reload_conf()");
    wait_until("the move to the new primary", async || port().await == i32::from(second.port)).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn notices_reach_the_hook_and_notifications_only_the_loan_that_listens() {
    let server = Postgres::start();
    let notices = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&notices);
    let manager =
        Manager::new(&server.url()).unwrap().on_notice(move |notice| noted.lock().unwrap().push(notice.to_string()));
    let pool = Pool::builder(manager).max_size(1).build().unwrap();

    let conn = pool.get().await.unwrap();
    conn.batch_execute("DO $$ BEGIN RAISE NOTICE 'hello'; END $$").await.unwrap();
    let mut orders = conn.listen(&["New \"orders\""]).await.unwrap();
    server.sql("SELECT pg_notify('New \"orders\"', '7')");
    assert_eq!(orders.recv().await.unwrap().payload(), "7");
    drop(conn);
    assert!(orders.recv().await.is_none());

    pool.get().await.unwrap().batch_execute("LISTEN by_hand").await.unwrap();
    assert_eq!(number(&pool.get().await.unwrap(), "SELECT count(*)::int FROM pg_listening_channels()").await, 0);
    assert_eq!(*notices.lock().unwrap(), ["NOTICE: hello"]);
}
