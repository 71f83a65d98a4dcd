//! Each preset behaves as the system that it is named for does by default.

use crate::prelude::*;

test_on!(all:
    mongocxx_blocks_at_100_and_never_destroys_a_client,
    websphere_starts_empty_holds_ten_and_waits_180_seconds,
    websphere_sweeps_unused_connections_down_to_one,
    hitachi_checks_every_checkout_and_neither_retries_nor_sweeps,
    cmap_clears_a_paused_pool_without_an_event,
    cmap_gives_a_returned_connection_to_a_caller_held_back_by_the_connect_limit,
    a_connect_that_is_waited_out_does_not_outgrow_a_resize,
    a_paused_pool_refuses_newcomers_while_others_wait_out_their_connects,
    cmap_starts_paused_and_lets_a_caller_wait_out_its_own_connect,
    a_caller_that_has_waited_out_a_connect_times_out_wherever_it_is_in_the_queue,
    a_caller_waits_out_only_a_connect_and_never_gets_a_stale_connection_from_a_check,
);

fn mongocxx_blocks_at_100_and_never_destroys_a_client(runtime: Runtime) {
    let rig = runtime.rig(Settings::mongocxx());
    let (held, waiter) = (rig.borrow_many(100), rig.get());
    rig.advance(secs(86_400));
    assert!(waiter.is_waiting());
    rig.release(held);
    rig.release(waiter.loan());
    rig.advance(secs(86_400));
    assert_eq!((rig.status().idle, rig.server.calls(Call::Check)), (100, 0));
}

fn websphere_starts_empty_holds_ten_and_waits_180_seconds(runtime: Runtime) {
    let rig = runtime.rig(Settings::websphere());
    assert_eq!(rig.status().size(), 0);
    let (_held, waiter) = (rig.borrow_many(10), rig.get());
    rig.advance(secs(180));
    assert_eq!(waiter.failure().timeout.unwrap().waited(), secs(180));
}

fn websphere_sweeps_unused_connections_down_to_one(runtime: Runtime) {
    let rig = runtime.rig(Settings::websphere());
    rig.fill(3);
    rig.advance(secs(1799));
    assert_eq!(rig.status().idle, 3);
    rig.advance(secs(1));
    assert_eq!(rig.status().idle, 1);
    rig.advance(secs(86_400));
    assert_eq!(rig.server.open(), [1]);
}

fn hitachi_checks_every_checkout_and_neither_retries_nor_sweeps(runtime: Runtime) {
    let rig = runtime.rig(Settings::hitachi());
    rig.fill(1);
    rig.advance(secs(86_400));
    rig.fill(1);
    let held = rig.borrow();
    assert_eq!((held.id, rig.server.calls(Call::Check)), (1, 2));
    rig.server.make(Call::Connect, Behaviour::Fail(MockError::Refused));
    assert_eq!(rig.get().error_kind(), ErrorKind::Connect);
}

fn cmap_starts_paused_and_lets_a_caller_wait_out_its_own_connect(runtime: Runtime) {
    let rig = runtime.rig(Settings { wait_timeout: Some(millis(50)), ..Settings::cmap() });
    assert_eq!(rig.get().error_kind(), ErrorKind::Paused);
    rig.act(|pool| pool.resume());
    rig.server.make(Call::Connect, Behaviour::Take(secs(1)));
    let [first, second, third] = [(); 3].map(|()| rig.get());
    rig.advance(millis(50));
    assert_eq!(third.error_kind(), ErrorKind::Timeout);
    rig.act(|pool| pool.clear_with(Clear { pause: true, interrupt: false }));
    rig.advance(secs(1));
    rig.release((first.loan(), second.loan()));
    assert_eq!(rig.server.open(), NONE, "they were stale");
}

fn a_caller_waits_out_only_a_connect_and_never_gets_a_stale_connection_from_a_check(runtime: Runtime) {
    let rig = runtime.rig(Settings { wait_out_connect: true, check: Check::Always, ..sized(1) });
    rig.fill(1);
    rig.server.make(Call::Check, Behaviour::Take(millis(5)));
    let caller = rig.get();
    rig.act(|pool| pool.clear_with(Clear::default()));
    rig.advance(millis(5));
    assert_eq!(caller.loan().id, 2);
}

fn a_caller_that_has_waited_out_a_connect_times_out_wherever_it_is_in_the_queue(runtime: Runtime) {
    let rig = runtime.rig(Settings { wait_out_connect: true, retries: 3, ..sized(2) });
    rig.server.make(Call::Connect, Behaviour::FailAfter(millis(40), MockError::Refused));
    let (_patient, hasty) = (rig.get(), rig.ask(0, Ask::GetTimeout(millis(10))));
    rig.advance(millis(40));
    assert_eq!(hasty.error_kind(), ErrorKind::Timeout);
}

fn cmap_clears_a_paused_pool_without_an_event(runtime: Runtime) {
    let rig = runtime.observed_rig(Settings { start_paused: false, ..Settings::cmap() });
    let held = rig.borrow();
    rig.act(|pool| pool.pause());
    rig.events();
    rig.act(|pool| pool.clear_with(Clear { pause: true, interrupt: false }));
    assert_eq!(rig.events(), []);
    rig.release(held);
    assert_eq!(rig.closed(), [(1, CloseReason::Stale)]);
}

fn cmap_gives_a_returned_connection_to_a_caller_held_back_by_the_connect_limit(runtime: Runtime) {
    let rig = runtime.rig(Settings { start_paused: false, ..Settings::cmap() });
    let held = rig.borrow();
    rig.server.make(Call::Connect, Behaviour::Take(secs(1)));
    let [first, second, third] = [(); 3].map(|()| rig.get());
    rig.release(held);
    let first = first.loan();
    rig.advance(secs(1));
    let _others = (second.loan(), third.loan());
    assert_eq!((first.id, rig.server.calls(Call::Connect)), (1, 3));
}

fn a_paused_pool_refuses_newcomers_while_others_wait_out_their_connects(runtime: Runtime) {
    let rig = runtime.rig(Settings { wait_out_connect: true, ..sized(1) });
    rig.server.make(Call::Connect, Behaviour::Take(secs(1)));
    let covered = rig.get();
    rig.act(|pool| pool.pause());
    assert_eq!(rig.get().error_kind(), ErrorKind::Paused);
    assert!(covered.is_waiting());
}

fn a_connect_that_is_waited_out_does_not_outgrow_a_resize(runtime: Runtime) {
    let rig = runtime.rig(Settings { start_paused: false, ..Settings::cmap() });
    let _held = rig.borrow();
    rig.server.make(Call::Connect, Behaviour::Take(secs(1)));
    let waiter = rig.get();
    rig.act(|pool| pool.pause());
    rig.act(|pool| pool.resize(Some(1))).unwrap();
    rig.advance(secs(1));
    assert_eq!((waiter.error_kind(), rig.server.open()), (ErrorKind::Paused, vec![1]));
}
