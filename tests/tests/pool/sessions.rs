//! Pools of sessions inside connections.

use pool_std::VirtualClock;
use pool_tests::mock::{Manager, Sleep};

use crate::prelude::*;

fn manager(server: &Server, sleep: &Sleep) -> Manager {
    Manager { server: server.clone(), key: 0, sleep: sleep.clone() }
}

#[tokio::test(start_paused = true)]
async fn on_tokio_each_connection_has_its_own_sessions_which_close_first() {
    let (connections, sessions) = (Server::default(), Server::default());
    let session_manager = manager(&sessions, &Sleep::Tokio);
    let with_sessions =
        pool_tokio::WithSessions::new(manager(&connections, &Sleep::Tokio), Settings::websphere(), move |_| {
            session_manager.clone()
        });
    let pool = pool_tokio::Pool::builder(with_sessions.unwrap()).build().unwrap();
    let (first, second) = (pool.get().await.unwrap(), pool.get().await.unwrap());

    let mut held = Vec::new();
    for _ in 0..10 {
        held.push(first.sessions().get().await.unwrap());
    }
    assert_eq!(first.sessions().get().await.unwrap_err().timeout().unwrap().waited(), secs(180));
    assert_eq!(second.sessions().get().await.unwrap().id, 11);
    drop(held);

    sessions.make(Call::Close, Behaviour::Take(secs(1)));
    pool_tokio::Guard::discard(first);
    tokio::time::sleep(millis(999)).await;
    assert_eq!((sessions.calls(Call::Close), connections.calls(Call::Close)), (10, 0));
    tokio::time::sleep(millis(2)).await;
    assert_eq!((sessions.open(), connections.open()), (vec![11], vec![2]));
}

#[test]
fn on_threads_sessions_need_no_thread_for_each_connection() {
    let (connections, sessions, clock) = (Server::default(), Server::default(), VirtualClock::new());
    let sleep = Sleep::Blocking(clock.clone());
    let session_manager = manager(&sessions, &sleep);
    let with_sessions =
        pool_std::WithSessions::new(manager(&connections, &sleep), sized(2), move |_| session_manager.clone());
    let with_sessions = with_sessions.unwrap().clock(clock.clone());
    let pool = pool_std::Pool::builder(with_sessions).max_size(20).clock(clock.clone()).build().unwrap();
    let held: Vec<_> = (0..20).map(|_| pool.get().unwrap()).collect();
    let leaked = held.iter().map(|connection| connection.sessions().get_owned().unwrap()).collect::<Vec<_>>().pop();
    drop(held);
    clock.advance(secs(11));
    assert_eq!((clock.threads(), sessions.open().len()), (1, 20));

    pool.close();
    clock.settle();
    assert_eq!((sessions.open(), connections.open()), (vec![20], vec![20]));
    clock.advance(secs(3));
    assert_eq!(connections.calls(Call::Close), 20, "a session that is still out does not keep its connection");
    drop(leaked);
    clock.settle();
    assert_eq!((sessions.open(), clock.threads()), (vec![], 0));
}
