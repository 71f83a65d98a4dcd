//! What is particular to threads: calls that cannot be stopped.

use std::sync::Arc;

use pool_std::{Guard, Pool, VirtualClock};
use pool_tests::mock::{Bell, Manager, Sleep};

use crate::prelude::*;

fn pool(settings: Settings) -> (Pool<Manager>, Server, VirtualClock) {
    let (server, clock) = (Server::default(), VirtualClock::new());
    let manager = Manager { server: server.clone(), key: 0, sleep: Sleep::Blocking(clock.clone()) };
    (Pool::builder(manager).settings(settings).clock(clock.clone()).build().unwrap(), server, clock)
}

#[test]
fn a_call_that_times_out_is_abandoned_and_its_late_result_closed() {
    let rig = Runtime::Std.rig(sized(1));
    rig.server.make(Call::Connect, Behaviour::Take(secs(15)));
    let caller = rig.get();
    rig.advance(secs(10));
    assert_eq!((caller.error_kind(), rig.status().abandoned, rig.status().size()), (ErrorKind::ConnectTimeout, 1, 0));
    rig.advance(secs(5));
    assert_eq!((rig.status().abandoned, rig.server.calls(Call::Close), rig.server.open()), (0, 1, vec![]));
}

#[test]
fn at_twice_the_maximum_of_abandoned_calls_the_slot_stays_taken() {
    let rig = Runtime::Std.rig(Settings { check: Check::Always, ..sized(1) });
    rig.fill(1);
    rig.server.make(Call::Check, Behaviour::Hang);
    for _ in 0..2 {
        let caller = rig.get();
        rig.advance(secs(5));
        rig.release(caller.loan());
    }
    let caller = rig.get();
    rig.advance(secs(30));
    assert_eq!((caller.error_kind(), rig.status().abandoned, rig.status().checking), (ErrorKind::Timeout, 2, 1));
    rig.act(|pool| pool.resize(Some(2))).unwrap();
    assert_eq!((rig.status().abandoned, rig.status().checking), (3, 0), "a higher maximum makes room for it");
}

#[test]
fn with_no_timeouts_a_caller_runs_its_own_check() {
    let (pool, server, clock) =
        pool(Settings { check: Check::Always, check_timeout: None, reset_timeout: None, ..sized(1) });
    drop(pool.get().unwrap());
    clock.advance(secs(11));
    drop(pool.get().unwrap());
    assert_eq!((server.calls(Call::Check), clock.threads()), (1, 1));
    server.make(Call::Check, Behaviour::Panic);
    assert_eq!(pool.get().unwrap().id, 2);
}

#[test]
fn dropping_the_last_handle_closes_connections_and_ends_the_threads() {
    let (pool, server, clock) = pool(sized(2));
    drop(pool.get().unwrap());
    drop(pool);
    clock.settle();
    assert_eq!((server.open(), server.calls(Call::Close), clock.threads()), (vec![], 1, 0));
}

#[test]
fn dropping_the_last_handle_leaves_only_the_connect_that_cannot_be_stopped() {
    let (pool, server, clock) = pool(sized(1));
    server.make(Call::Connect, Behaviour::Hang);
    pool.try_get().unwrap_err();
    clock.settle();
    drop(pool);
    clock.settle();
    assert_eq!(clock.threads(), 1);
    server.heal();
    clock.settle();
    assert_eq!((server.open(), server.calls(Call::Close), clock.threads()), (vec![], 1, 0));
}

#[test]
fn closing_many_connections_starts_a_bounded_number_of_threads() {
    let (pool, server, clock) = pool(Settings { min_size: 300, ..sized(300) });
    clock.settle();
    server.make(Call::Close, Behaviour::Take(secs(2)));
    pool.close();
    clock.settle();
    assert_eq!(server.calls(Call::Close), 64);
    clock.advance(secs(10));
    assert_eq!((server.calls(Call::Close), pool.status().size()), (300, 0));
}

struct Plain;

impl pool_std::Manager for Plain {
    type Connection = u64;
    type Error = std::convert::Infallible;

    fn connect(&self) -> Result<u64, Self::Error> {
        Ok(0)
    }
}

#[test]
fn what_a_manager_does_not_implement_is_never_waited_for() {
    let clock = VirtualClock::new();
    let with_sessions = pool_std::WithSessions::new(Plain, sized(1), |_| Plain).unwrap();
    let pool = Pool::builder(with_sessions).clock(clock.clone()).build().unwrap();
    pool.run(|_| Err::<(), _>(())).unwrap_err();
    drop(pool.try_get().unwrap());
    clock.advance(secs(5));
    drop(pool.try_get().unwrap());
}

#[test]
fn many_threads_on_the_system_clock_never_share_a_connection() {
    for fairness in [Fairness::Fifo, Fairness::ForRuntime] {
        let pool = Pool::builder(Plain).max_size(3).fairness(fairness).build().unwrap();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..250 {
                        let mut count = pool.get().unwrap();
                        let before = *count;
                        std::thread::yield_now();
                        *count = before + 1;
                    }
                });
            }
        });
        let held: Vec<_> = (0..3).map(|_| pool.get().unwrap()).collect();
        assert_eq!(held.iter().map(|count| **count).sum::<u64>(), 2000);
    }
}

#[test]
fn owning_a_guard_through_the_wrong_pool_panics_and_harms_neither() {
    let [(right, ..), (wrong, ..)] = [(); 2].map(|()| pool(sized(1)));
    let guard = right.get().unwrap();
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| wrong.own(guard))).is_err());
    assert_eq!((right.get_owned().unwrap().id, wrong.get_owned().unwrap().id), (2, 1));
}

/// On the system's clock, where the maintainer's wake-up is the same token that a channel parks on.
#[test]
fn a_hook_that_parks_does_not_cost_the_maintainer_its_wake_up() {
    let manager = Manager::<false> { server: Server::default(), key: 0, sleep: Sleep::Blocking(VirtualClock::new()) };
    let weak = Arc::new(std::sync::OnceLock::<pool_std::WeakPool<Manager>>::new());
    let hook = {
        let weak = weak.clone();
        move |event: &Event| {
            if let (Event::ConnectionCreated { id: 1 }, Some(pool)) =
                (event, weak.get().and_then(|weak| weak.upgrade()))
            {
                pool.close();
                std::thread::park_timeout(Duration::ZERO);
            }
        }
    };
    let pool = Pool::builder(manager).connect_timeout(None).on_event(hook).build().unwrap();
    weak.set(pool.downgrade()).unwrap();
    assert_eq!(pool.get().unwrap_err().kind(), ErrorKind::Closed);
    pool.close_and_wait(secs(30)).unwrap();
}

#[test]
fn the_time_that_a_close_waits_for_a_thread_is_not_taken_from_its_timeout() {
    let (pool, server, clock) = pool(Settings { min_size: 65, ..sized(65) });
    clock.settle();
    server.make(Call::Close, Behaviour::Take(secs(4)));
    pool.close();
    clock.advance(secs(7));
    assert_eq!((pool.status().closing, pool.status().abandoned), (1, 0));
    clock.advance(secs(1));
}

#[test]
fn a_holder_that_watches_for_an_interrupt_is_woken_by_one_and_its_waker_is_not_kept() {
    let ((pool, ..), bell) = (pool(sized(1)), Arc::new(Bell::default()));
    let watch = |guard: &mut _| Guard::watch_interrupt(guard, &Arc::clone(&bell).into());
    assert!(!watch(&mut pool.get().unwrap()));
    assert_eq!(Arc::strong_count(&bell), 1);

    let mut guard = pool.get().unwrap();
    watch(&mut guard);
    pool.clear();
    assert_eq!(bell.rings(), 0);
    pool.clear_with(Clear { pause: false, interrupt: true });
    assert_eq!((bell.rings(), watch(&mut guard)), (1, true));
}
