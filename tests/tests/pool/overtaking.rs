//! Newcomers that go ahead of a waiter, a bounded number of times.

use crate::prelude::*;

test_on!(all: a_looping_borrower_overtakes_no_more_than_the_bound);
test_on!(futures:
    a_nudged_waiter_that_is_overtaken_is_served_at_the_bound,
    each_waiter_in_turn_is_overtaken_up_to_the_bound_however_slow_it_is_to_wake,
    another_keys_waiter_that_leaves_does_not_renew_the_bound,
    try_get_keeps_to_the_bound_in_a_keyed_pool,
);

fn a_looping_borrower_overtakes_no_more_than_the_bound(runtime: Runtime) {
    for (fairness, bound) in [(Fairness::Fifo, 0), (Fairness::Overtake(3), 3)] {
        let rig = runtime.rig(Settings { fairness, ..sized(1) });
        let (mut held, waiter) = (rig.borrow(), rig.get());
        let mut overtakes = 0;
        loop {
            drop(held);
            let Ok(again) = rig.try_get(0) else { break };
            (held, overtakes) = (again, overtakes + 1);
            assert!(overtakes <= bound, "{fairness:?}");
        }
        assert_eq!(waiter.loan().id, 1);
    }
}

fn try_get_keeps_to_the_bound_in_a_keyed_pool(runtime: Runtime) {
    let rig = runtime.keyed_rig(Settings { fairness: Fairness::Overtake(3), ..sized(1) });
    let (held, waiter) = (rig.borrow(), rig.get());
    waiter.set_stalled(true);
    rig.release(held);
    assert_eq!((0..100).take_while(|_| rig.try_get(0).is_ok()).count(), 3);
    waiter.set_stalled(false);
    rig.settle();
    assert_eq!(waiter.loan().id, 1);
}

fn a_nudged_waiter_that_is_overtaken_is_served_at_the_bound(runtime: Runtime) {
    let rig = runtime.rig(Settings { fairness: Fairness::Overtake(3), ..sized(1) });
    let (mut held, waiter) = (rig.borrow(), rig.get());
    for _ in 0..3 {
        drop(held);
        held = rig.try_get(0).expect("the budget is not spent");
        assert!(waiter.is_waiting());
    }
    drop(held);
    assert_eq!(rig.try_get(0).unwrap_err().kind, Some(ErrorKind::NoneIdle));
    waiter.loan();
}

fn each_waiter_in_turn_is_overtaken_up_to_the_bound_however_slow_it_is_to_wake(runtime: Runtime) {
    let rig = runtime.rig(Settings { fairness: Fairness::Overtake(3), ..sized(1) });
    let mut held = rig.borrow();
    let waiters = crowd(&rig, 2);
    waiters.iter().for_each(|waiter| waiter.set_stalled(true));
    for waiter in waiters {
        rig.release(held);
        // The second waiter's own look for a connection counts against the first's bound.
        let overtakes = (0..10).take_while(|_| rig.try_get(0).is_ok()).count();
        assert!((2..=3).contains(&overtakes), "{overtakes} overtakes");
        waiter.set_stalled(false);
        rig.settle();
        held = waiter.loan();
    }
}

fn another_keys_waiter_that_leaves_does_not_renew_the_bound(runtime: Runtime) {
    let rig = runtime.keyed_rig(Settings { fairness: Fairness::Overtake(3), ..sized(1) });
    let (mut held, waiter) = (rig.borrow(), rig.get());
    for overtakes in 0.. {
        drop(held);
        let newcomer = rig.get();
        if newcomer.is_waiting() {
            break;
        }
        assert!(overtakes < 3);
        held = newcomer.loan();
        rig.release(rig.ask(1, Ask::Get));
    }
    assert_eq!(waiter.loan().id, 1);
}
