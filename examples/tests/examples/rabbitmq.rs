//! The RabbitMQ example's connection factory, on a real broker.

#[path = "../../src/bin/rabbitmq/factory.rs"]
mod factory;

use std::fs::File;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use pool_tests::servers::{RabbitMq, output_of};
use pool_tokio::ErrorKind;

use self::factory::{Factory, Login, factory, receive, send};
use crate::eventually;

const LOGINS: [(&str, &str); 2] = [("orders", "only-for-tests"), ("billing", "also:for/tests")];

fn logins() -> [Login; 2] {
    LOGINS.map(|(user, password)| Login { user: user.into(), password: password.into() })
}

/// One broker serves every step, since it takes seconds to start.
#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn rabbitmq_stands_in_for_a_jms_provider() {
    let mut broker = RabbitMq::start(&LOGINS);
    let url = broker.url();
    let factory = |max_connections| factory(url.parse().unwrap(), max_connections).unwrap();
    two_users_share_one_maximum(&factory(2)).await;
    channels_are_pooled_sessions(&factory(1)).await;
    a_wrong_password_harms_no_other_key(&factory(3)).await;
    the_program_greets_each_user(&broker);
    a_restart_purges_the_pool_which_then_recovers(&factory(3), &mut broker).await;
}

async fn two_users_share_one_maximum(factory: &Factory) {
    let [orders, billing] = logins().map(|login| factory.for_key(&login));
    let (first, second) = (orders.get().await.unwrap(), orders.get().await.unwrap());
    assert_eq!(billing.get_unless_full().await.unwrap_err().kind(), ErrorKind::TooManyWaiters);
    let evicted = Arc::clone(&second);
    drop(second);
    let third = billing.get().await.unwrap();
    assert_eq!([first.status().username(), third.status().username()], ["orders", "billing"]);
    assert_eq!((evicted.status().connected(), factory.status().size()), (false, 2));
}

async fn channels_are_pooled_sessions(factory: &Factory) {
    let [orders, _] = logins();
    for number in 0..5 {
        send(factory, &orders, "numbers", &[number]).await.unwrap();
    }
    let connection = factory.for_key(&orders).get_owned().await.unwrap();
    let sessions = connection.sessions();
    assert_eq!((sessions.status().checkouts, sessions.status().connects), (5, 1));

    // Neither what a failed borrower published nor what it received is the next one's to commit.
    let failure = sessions.run(async |channel| {
        channel.basic_publish("".into(), "numbers".into(), Default::default(), &[9], Default::default()).await.unwrap();
        channel.basic_get("numbers".into(), Default::default()).await.unwrap().unwrap();
        Err::<(), _>("changed its mind")
    });
    failure.await.unwrap_err();

    let mut held = Vec::new();
    while let Ok(session) = sessions.get_unless_full().await {
        held.push(session);
    }
    assert_eq!(held.len(), 10);
    let channel = held[0].clone();
    drop(held);
    drop(connection);

    let mut received = Vec::new();
    while let Some(body) = receive(factory, &orders, "numbers").await.unwrap() {
        received.extend(body);
    }
    received.sort_unstable();
    assert_eq!(received, [0, 1, 2, 3, 4]);
    factory.close_and_wait(Duration::MAX).await.unwrap();
    assert!(!channel.status().connected());
}

async fn a_wrong_password_harms_no_other_key(factory: &Factory) {
    let [orders, billing] = logins();
    send(factory, &orders, "invoices", b"first").await.unwrap();
    let mistyped = factory.for_key(&Login { password: "mistyped".into(), ..orders.clone() });
    for _ in 0..5 {
        let error = mistyped.get().await.unwrap_err();
        assert!(error.to_string().contains("ACCESS_REFUSED") && !format!("{error:?}").contains("mistyped"), "{error}");
    }
    send(factory, &orders, "invoices", b"second").await.unwrap();
    assert_eq!(receive(factory, &billing, "invoices").await.unwrap().unwrap(), b"first");
    let status = factory.status();
    assert_eq!((status.connects, status.connect_failures, status.closes), (2, 5, 0));
}

fn the_program_greets_each_user(broker: &RabbitMq) {
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, "orders:only-for-tests\r\norders:mistyped\nbilling:also:for/tests\n\n").unwrap();
    let mut program = Command::new(env!("CARGO_BIN_EXE_rabbitmq"));
    let output = output_of(program.arg(broker.url()).stdin(File::open(&input).unwrap()));
    let [orders, mistyped, billing, status] = output.lines().collect::<Vec<_>>()[..] else { panic!("{output}") };
    assert_eq!([orders, billing], ["orders received: hello from orders", "billing received: hello from billing"]);
    assert!(mistyped.starts_with("orders failed: could not connect") && status.starts_with("2 idle"), "{output}");
}

async fn a_restart_purges_the_pool_which_then_recovers(factory: &Factory, broker: &mut RabbitMq) {
    let [orders, billing] = logins();
    let lent = factory.for_key(&orders).get_owned().await.unwrap();
    send(factory, &orders, "news", b"old").await.unwrap();
    send(factory, &billing, "news", b"old").await.unwrap();

    broker.kill();
    eventually("the driver to notice", || !lent.status().connected()).await;
    assert_eq!(factory.status().idle, 2);
    drop(lent);
    assert_eq!(factory.status().idle, 0, "one broken connection purges every key's");
    assert_eq!(factory.for_key(&billing).get().await.unwrap_err().kind(), ErrorKind::Connect);

    broker.restart();
    send(factory, &orders, "news", b"new").await.unwrap();
    assert_eq!(receive(factory, &billing, "news").await.unwrap().unwrap(), b"new");
    assert_eq!((factory.status().connects, factory.status().closes), (5, 3));
}
