//! Closing a pool.

use crate::prelude::*;

test_on!(all:
    closing_fails_waiters_and_closes_connections_as_they_come_back,
    closing_can_wait_for_every_polite_close,
    closing_waits_no_longer_than_its_deadline,
    a_connect_that_finishes_after_the_close_is_closed_politely,
    a_connect_that_fails_after_the_close_does_not_fail_the_wait_for_it,
);

fn closing_fails_waiters_and_closes_connections_as_they_come_back(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    let (held, waiter) = (rig.borrow(), rig.get());
    rig.act(|pool| pool.close());
    assert_eq!((waiter.error_kind(), rig.get().error_kind()), (ErrorKind::Closed, ErrorKind::Closed));
    assert_eq!(rig.try_get(0).unwrap_err().kind, Some(ErrorKind::Closed));
    assert_eq!(rig.server.open(), [1]);
    rig.release(held);
    assert_eq!((rig.server.open(), rig.server.calls(Call::Close)), (vec![], 1));
}

fn closing_can_wait_for_every_polite_close(runtime: Runtime) {
    let rig = runtime.rig(sized(2));
    let held = rig.borrow_many(2).remove(0);
    rig.server.make(Call::Close, Behaviour::Take(secs(1)));
    let closing = rig.ask(0, Ask::CloseAndWait(secs(10)));
    rig.advance(secs(5));
    rig.release(held);
    assert!(closing.is_waiting());
    rig.advance(secs(1));
    closing.answer().unwrap();
    assert_eq!((rig.server.open(), rig.server.calls(Call::Close)), (vec![], 2));
    rig.ask(0, Ask::CloseAndWait(Duration::ZERO)).answer().unwrap();
}

fn closing_waits_no_longer_than_its_deadline(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    let (_held, closing) = (rig.borrow(), rig.ask(0, Ask::CloseAndWait(secs(10))));
    rig.advance(secs(10));
    assert_eq!(closing.failure().timeout.unwrap().open, 1);
}

fn a_connect_that_finishes_after_the_close_is_closed_politely(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    rig.server.make(Call::Connect, Behaviour::Take(secs(1)));
    let (waiter, closing) = (rig.get(), rig.ask(0, Ask::CloseAndWait(secs(10))));
    rig.advance(secs(1));
    closing.answer().unwrap();
    assert_eq!((waiter.error_kind(), rig.server.calls(Call::Close)), (ErrorKind::Closed, 1));
}

fn a_connect_that_fails_after_the_close_does_not_fail_the_wait_for_it(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    rig.server.make(Call::Connect, Behaviour::FailAfter(secs(1), MockError::Refused));
    let (_waiter, closing) = (rig.get(), rig.ask(0, Ask::CloseAndWait(secs(10))));
    rig.advance(secs(1));
    assert!(closing.answer().is_ok());
}
