//! Clearing, pausing and interrupting.

use crate::prelude::*;

test_on!(all:
    a_clear_replaces_connections_without_failing_anybody,
    a_pausing_clear_fails_waiters_until_resumed,
    a_pause_keeps_its_connections,
    an_interrupting_clear_stops_connects_and_tells_holders,
    a_pause_is_told_once_and_shows_in_the_status,
);
test_on!(futures: an_interrupting_clear_ends_a_run);

fn a_clear_replaces_connections_without_failing_anybody(runtime: Runtime) {
    let rig = runtime.rig(sized(2));
    let held = rig.borrow();
    rig.server.make(Call::Connect, Behaviour::Take(secs(1)));
    let waiter = rig.get();
    rig.act(|pool| pool.clear_with(Clear::default()));
    assert!(!held.is_interrupted());
    rig.advance(secs(2));
    assert_eq!(waiter.loan().id, 3, "the connect from before the clear was stale too");
}

fn a_pausing_clear_fails_waiters_until_resumed(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    let (held, waiter) = (rig.borrow(), rig.get());
    rig.act(|pool| {
        pool.clear_with(Clear { pause: true, interrupt: false });
        pool.resume();
    });
    assert_eq!(waiter.error_kind(), ErrorKind::Paused);
    rig.release(held);
    assert_eq!(rig.borrow().id, 2);
}

fn a_pause_keeps_its_connections(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    rig.fill(1);
    rig.act(|pool| pool.pause());
    assert_eq!(rig.get().error_kind(), ErrorKind::Paused);
    assert_eq!(rig.try_get(0).unwrap_err().kind, Some(ErrorKind::Paused));
    rig.act(|pool| pool.resume());
    assert_eq!(rig.borrow().id, 1);
}

fn an_interrupting_clear_stops_connects_and_tells_holders(runtime: Runtime) {
    let rig = runtime.rig(sized(2));
    let held = rig.borrow();
    rig.server.make(Call::Connect, Behaviour::Hang);
    let waiter = rig.get();
    rig.act(|pool| pool.clear_with(Clear { pause: true, interrupt: true }));
    assert!(held.is_interrupted());
    assert_eq!((waiter.error_kind(), rig.status().connecting), (ErrorKind::Paused, 0));
    rig.server.heal();
    rig.act(|pool| pool.resume());
    assert!(!rig.borrow().is_interrupted());
}

fn an_interrupting_clear_ends_a_run(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    let running = rig.ask(0, Ask::Run(Work::Hang));
    rig.act(|pool| pool.clear_with(Clear { pause: false, interrupt: true }));
    assert_eq!((running.error_kind(), rig.server.open()), (ErrorKind::Interrupted, vec![]));
}

fn a_pause_is_told_once_and_shows_in_the_status(runtime: Runtime) {
    let rig = runtime.observed_rig(sized(1));
    rig.events();
    for told in [vec![Event::PoolPaused], vec![]] {
        rig.act(|pool| pool.pause());
        assert_eq!((rig.events(), rig.status().paused), (told, true));
    }
    for told in [vec![Event::PoolReady], vec![]] {
        rig.act(|pool| pool.resume());
        assert_eq!((rig.events(), rig.status().paused), (told, false));
    }
}
