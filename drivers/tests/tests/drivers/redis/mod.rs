//! pool-redis, on a real server.

mod exclusive;
mod sharing;

use std::sync::Arc;
use std::time::Duration;

use pool_redis::redis::{AsyncCommands, ErrorKind};
use pool_redis::rustls::pki_types::CertificateDer;
use pool_redis::rustls::pki_types::pem::PemObject;
use pool_redis::rustls::{ClientConfig, RootCertStore, crypto};
use pool_redis::{Manager, Pool};
use pool_servers::{Authority, Redis};

pub fn trusting(authority: &Authority) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&authority.file).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
    builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth()
}

async fn get_connect_error(url: &str) -> String {
    crate::get_connect_error(Manager::new(url).unwrap()).await
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn tls_verifies_the_server() {
    let (server, authority) = (Redis::start(), Authority::generate());
    let url = server.offer_tls(&authority);
    assert!(get_connect_error(&url).await.contains("invalid peer certificate"));
    let pool = Pool::build(Manager::new(&url).unwrap().tls(trusting(&authority)), |pool| pool).unwrap();
    assert_eq!(pool.get().await.unwrap().incr("count", 2).await, Ok(2));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_wrong_password_or_database_is_not_retryable() {
    let server = Redis::start();
    assert!(get_connect_error(&format!("{}/99", server.url())).await.contains("out of range"));
    server.command(&["CONFIG", "SET", "requirepass", "secret"]);
    let with = |password| server.url().replace("//", &format!("//:{password}@"));
    assert!(get_connect_error(&server.url()).await.contains("Authentication required"));
    assert!(!get_connect_error(&with("mistyped")).await.contains("mistyped"));
    assert_eq!(pool_redis::connect(&with("mistyped")).await.unwrap_err().kind(), ErrorKind::AuthenticationFailed);
    pool_redis::connect(&format!(" {}\r\n", with("secret").replace("redis", "REDIS"))).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_response_timeout_spares_blocking_commands() {
    let server = Redis::start();
    let manager = Manager::new(&server.url()).unwrap().response_timeout(Duration::from_millis(300));
    let mut conn = Pool::build(manager, |pool| pool).unwrap().get().await.unwrap();
    assert_eq!(conn.blpop("jobs", 0.7).await, Ok(None::<(String, String)>));
    server.process().signal("STOP");
    assert!(conn.get::<_, Option<u32>>("count").await.unwrap_err().is_timeout());
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs Redis"]
async fn a_unix_socket_reaches_the_chosen_database() {
    let (server, folder) = (Redis::start(), tempfile::tempdir().unwrap());
    let path = folder.path().join("socket");
    crate::relay::listen_at(&path, server.port);
    let pool = pool_redis::connect(&format!("redis+unix://{}?db=3", path.display())).await.unwrap();
    pool.get().await.unwrap().set::<_, _, ()>("count", 7).await.unwrap();
    assert_eq!(server.command(&["-n", "3", "GET", "count"]), "7");
}
