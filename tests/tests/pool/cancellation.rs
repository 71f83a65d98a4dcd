//! Callers that go away, at any moment.

use crate::prelude::*;

test_on!(all: a_slow_connect_outlives_the_callers_that_give_up, a_failed_run_resets_and_checks_its_connection);
test_on!(futures:
    a_waiter_dropped_after_its_grant_passes_the_connection_on,
    a_nudged_waiter_that_is_dropped_passes_the_nudge_on,
    dropping_get_at_any_poll_loses_nothing,
    a_check_that_loses_its_caller_is_finished_for_the_next,
    a_cancelled_run_closes_its_connection,
    a_waiter_that_is_polled_very_late_is_still_served,
    a_granted_connection_that_went_stale_is_not_lent,
    waiters_whose_connections_went_stale_keep_their_order,
    a_caller_whose_checked_connection_went_stale_gets_a_new_one,
    a_cancelled_warm_up_leaves_the_queue_as_it_was,
);

fn a_waiter_dropped_after_its_grant_passes_the_connection_on(runtime: Runtime) {
    pass_on(runtime, Fairness::Fifo);
}

fn a_nudged_waiter_that_is_dropped_passes_the_nudge_on(runtime: Runtime) {
    pass_on(runtime, Fairness::Overtake(8));
}

fn pass_on(runtime: Runtime, fairness: Fairness) {
    let rig = runtime.rig(Settings { fairness, ..sized(1) });
    let (held, first, second) = (rig.borrow(), rig.get(), rig.get());
    first.set_stalled(true);
    rig.release(held);
    assert!(second.is_waiting());
    rig.release(first);
    assert_eq!(second.loan().id, 1);
}

/// The longest way to a connection: wait, get a dead one, check it, and connect anew.
fn dropping_get_at_any_poll_loses_nothing(runtime: Runtime) {
    for steps in 0..10 {
        let rig = runtime.rig(Settings { check: Check::Always, ..sized(1) });
        let mut held = Some(rig.borrow());
        rig.server.ledger().dead.insert(1);
        for call in [Call::Check, Call::Close, Call::Connect] {
            rig.server.make(call, Behaviour::Take(millis(2)));
        }
        let caller = rig.start(0, Ask::Get);
        for step in 0..steps {
            // The last thing to happen is something that the caller has not seen.
            caller.set_stalled(step + 1 == steps);
            if step == 0 { rig.release(held.take()) } else { rig.advance(millis(1)) }
        }
        rig.release((caller, held));
        rig.advance(secs(1));
        assert_eq!(rig.server.ledger().most_at_once, 1);
    }
}

fn a_slow_connect_outlives_the_callers_that_give_up(runtime: Runtime) {
    let rig = runtime.rig(Settings { wait_timeout: Some(millis(45)), ..sized(5) });
    rig.server.make(Call::Connect, Behaviour::Take(millis(200)));
    for _ in 0..4 {
        let caller = rig.get();
        rig.advance(millis(50));
        assert_eq!(caller.error_kind(), ErrorKind::Timeout);
    }
    assert_eq!(rig.borrow().id, 1);
    assert_eq!(rig.server.calls(Call::Connect), 1);
}

fn a_check_that_loses_its_caller_is_finished_for_the_next(runtime: Runtime) {
    let rig = runtime.rig(sized(2));
    rig.fill(1);
    rig.advance(secs(2));
    rig.server.make(Call::Check, Behaviour::Hang);
    rig.release(rig.get());
    let next = rig.get();
    assert!(next.is_waiting());
    assert_eq!(rig.status().checking, 1);
    rig.server.heal();
    rig.settle();
    assert_eq!(next.loan().id, 1);
    assert_eq!((rig.server.calls(Call::Check), rig.server.calls(Call::Connect)), (1, 1));
}

fn a_cancelled_run_closes_its_connection(runtime: Runtime) {
    let rig = runtime.observed_rig(sized(1));
    let (running, next) = (rig.ask(0, Ask::Run(Work::Hang)), rig.get());
    rig.release(running);
    assert_eq!(next.loan().id, 2);
    assert_eq!(rig.closed(), [(1, CloseReason::Abandoned)]);
}

fn a_failed_run_resets_and_checks_its_connection(runtime: Runtime) {
    let rig = runtime.rig(Settings { check: Check::Never, ..sized(1) });
    rig.ask(0, Ask::Run(Work::Commit)).answer().unwrap();
    assert_eq!((rig.server.calls(Call::Reset), rig.server.calls(Call::Check)), (0, 0));
    assert_eq!(rig.ask(0, Ask::Run(Work::Fail)).failure().cause, Some(MockError::Query));
    assert_eq!(rig.borrow().id, 1);
    assert_eq!((rig.server.calls(Call::Reset), rig.server.calls(Call::Check)), (1, 1));
}

fn a_waiter_that_is_polled_very_late_is_still_served(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    let (held, late) = (rig.borrow(), rig.get());
    late.set_stalled(true);
    rig.release(held);
    rig.advance(secs(20));
    late.set_stalled(false);
    rig.settle();
    assert_eq!((late.loan().id, rig.server.calls(Call::Check)), (1, 1));
}

fn a_granted_connection_that_went_stale_is_not_lent(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    let (held, first, second) = (rig.borrow(), rig.get(), rig.get());
    first.set_stalled(true);
    rig.release(held);
    rig.act(|pool| pool.clear_with(Clear::default()));
    first.set_stalled(false);
    rig.settle();
    assert!(second.is_waiting(), "the first waiter keeps its turn");
    assert_eq!(first.loan().id, 2);
}

fn waiters_whose_connections_went_stale_keep_their_order(runtime: Runtime) {
    let rig = runtime.rig(sized(2));
    let (held, waiters) = (rig.borrow_many(2), crowd(&rig, 3));
    waiters.iter().for_each(|waiter| waiter.set_stalled(true));
    rig.release(held);
    rig.act(|pool| pool.clear_with(Clear::default()));
    rig.act(|pool| pool.resize(Some(1))).unwrap();
    waiters.iter().for_each(|waiter| waiter.set_stalled(false));
    rig.settle();
    waiters.into_iter().for_each(|waiter| rig.release(waiter.loan()));
}

fn a_caller_whose_checked_connection_went_stale_gets_a_new_one(runtime: Runtime) {
    let rig = runtime.rig(Settings { check: Check::Always, ..sized(1) });
    rig.fill(1);
    rig.server.make(Call::Check, Behaviour::Take(millis(5)));
    let caller = rig.get();
    caller.set_stalled(true);
    rig.advance(millis(5));
    rig.act(|pool| pool.clear_with(Clear::default()));
    caller.set_stalled(false);
    rig.settle();
    assert_eq!(caller.loan().id, 2);
}

fn a_cancelled_warm_up_leaves_the_queue_as_it_was(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    rig.server.make(Call::Connect, Behaviour::Take(secs(1)));
    let waiters = crowd(&rig, 2);
    rig.release(rig.ask(0, Ask::WarmUp));
    assert_eq!(rig.status().waiting, 2);
    rig.advance(secs(1));
    waiters.into_iter().for_each(|waiter| rig.release(waiter.loan()));
}
