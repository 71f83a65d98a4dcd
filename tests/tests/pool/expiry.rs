//! Lifetimes, idle timeouts, sweeps and gradual shrink.

use pool_core::Sweep;

use crate::prelude::*;

test_on!(all:
    connections_born_together_expire_spread_out,
    a_connection_lent_during_a_sweep_still_expires_when_idle,
    a_connection_that_expires_during_a_background_check_is_closed_after_it,
    wide_jitter_makes_no_dialling_loop_at_a_server_that_drops_every_connection,
    a_new_connection_can_be_borrowed_once_whatever_its_lifetime,
    the_sweeper_closes_unused_connections,
    the_sweep_floor_is_kept_but_never_filled,
    a_fixed_sweep_interval_closes_at_the_next_pass,
    old_connections_are_swept_whatever_the_floor,
    light_use_lets_surplus_connections_go_cold,
    gradual_shrink_follows_the_recent_peak,
    only_a_connection_that_was_never_used_outlives_a_short_lifetime,
    a_connection_returned_just_before_it_expires_is_closed_on_time,
    between_fixed_sweeps_a_checkout_and_a_return_each_retire_an_old_connection,
    heartbeats_bring_neither_a_fixed_sweep_nor_a_shrink_forward,
);

fn connections_born_together_expire_spread_out(runtime: Runtime) {
    let settings = Settings { max_lifetime: Some(secs(100)), lifetime_jitter_percent: 20, ..sized(100) };
    let rig = runtime.rig(Settings { check: Check::Never, ..settings });
    rig.fill(100);
    let survivors = || rig.server.open().iter().filter(|&&id| id <= 100).count();
    rig.advance(secs(79));
    assert_eq!(survivors(), 100);
    rig.advance(secs(1));
    for _ in 0..10 {
        let before = survivors();
        rig.fill(100);
        rig.advance(secs(2));
        assert!((5..=15).contains(&(before - survivors())), "{} expired in 2 s", before - survivors());
    }
    assert_eq!(survivors(), 0);
}

fn wide_jitter_makes_no_dialling_loop_at_a_server_that_drops_every_connection(runtime: Runtime) {
    let server = Server::default();
    server.ledger().broken.extend(1..1000);
    let settings = Settings { min_size: 1, max_lifetime: Some(secs(5)), lifetime_jitter_percent: 100, ..sized(1) };
    let rig = runtime.rig_with(server, Shape::default(), settings);
    rig.advance(secs(3));
    assert!((2..=5).contains(&rig.server.calls(Call::Connect)), "{} dials", rig.server.calls(Call::Connect));
    rig.server.ledger().broken.clear();
}

fn a_new_connection_can_be_borrowed_once_whatever_its_lifetime(runtime: Runtime) {
    let rig = runtime.rig(Settings { min_size: 1, max_lifetime: Some(Duration::ZERO), ..sized(1) });
    assert_eq!(rig.try_get(0).unwrap().id, 1);
    rig.settle();
    assert_eq!(rig.borrow().id, 2);
}

fn a_connection_lent_during_a_sweep_still_expires_when_idle(runtime: Runtime) {
    let rig = runtime.rig(Settings { max_lifetime: Some(secs(100)), lifetime_jitter_percent: 100, ..sized(4) });
    let held = rig.borrow_many(4);
    rig.advance(secs(1));
    rig.release(held);
    rig.advance(secs(101));
    assert_eq!(rig.server.open(), NONE);
}

fn a_connection_that_expires_during_a_background_check_is_closed_after_it(runtime: Runtime) {
    let rig = runtime.rig(Settings { max_lifetime: Some(secs(60)), lifetime_jitter_percent: 0, ..sized(1) });
    rig.fill(1);
    rig.advance(secs(59));
    rig.server.make(Call::Check, Behaviour::Take(secs(4)));
    rig.try_get(0).unwrap_err();
    rig.advance(secs(4) + millis(20));
    assert_eq!(rig.server.open(), NONE);
}

fn the_sweeper_closes_unused_connections(runtime: Runtime) {
    let rig = runtime.observed_rig(sized(2));
    let mut held = rig.borrow_many(2);
    rig.release(held.pop());
    rig.advance(secs(100));
    rig.release(held);
    rig.advance(secs(499));
    assert_eq!(rig.closed(), []);
    rig.advance(secs(1));
    assert_eq!(rig.closed(), [(2, CloseReason::Idle)]);
    rig.advance(secs(100));
    assert_eq!((rig.closed(), rig.status().closes), (vec![(1, CloseReason::Idle)], 2));
}

fn the_sweep_floor_is_kept_but_never_filled(runtime: Runtime) {
    let rig = runtime.rig(Settings { sweep_floor: 2, ..sized(4) });
    assert_eq!(rig.server.open(), NONE);
    rig.fill(4);
    rig.advance(secs(1000));
    assert_eq!(rig.server.open(), [1, 2]);
}

fn a_fixed_sweep_interval_closes_at_the_next_pass(runtime: Runtime) {
    let rig = runtime.rig(Settings { sweep: Sweep::Every(secs(180)), idle_timeout: Some(secs(300)), ..sized(1) });
    rig.fill(1);
    rig.advance(secs(359));
    assert_eq!(rig.server.open(), [1]);
    rig.advance(secs(1));
    assert_eq!(rig.server.open(), NONE);
}

fn old_connections_are_swept_whatever_the_floor(runtime: Runtime) {
    let rig = runtime.observed_rig(Settings { max_lifetime: Some(secs(200)), ..Settings::websphere() });
    rig.fill(1);
    rig.advance(secs(360));
    assert_eq!((rig.closed(), rig.status().size()), (vec![(1, CloseReason::Expired)], 0));
}

fn light_use_lets_surplus_connections_go_cold(runtime: Runtime) {
    let rig = runtime.rig(sized(4));
    rig.fill(4);
    for _ in 0..11 {
        rig.advance(secs(60));
        rig.fill(1);
    }
    assert_eq!(rig.server.open(), [1]);
}

fn gradual_shrink_follows_the_recent_peak(runtime: Runtime) {
    let rig = runtime.rig(Settings { shrink_interval: Some(secs(60)), min_size: 1, ..sized(8) });
    for (peak, left) in [(6, 6), (3, 3), (0, 1)] {
        rig.fill(peak);
        rig.advance(secs(60));
        assert_eq!(rig.status().idle, left);
    }
}

fn only_a_connection_that_was_never_used_outlives_a_short_lifetime(runtime: Runtime) {
    let rig = runtime.rig(Settings { max_lifetime: Some(millis(200)), ..sized(1) });
    rig.fill(1);
    rig.advance(millis(250));
    assert_eq!(rig.server.open(), NONE);
    rig.ask(0, Ask::WarmUp).answer().unwrap();
    rig.advance(millis(950));
    assert_eq!(rig.server.open(), [2]);
    rig.advance(millis(100));
    assert_eq!(rig.server.open(), NONE);
}

fn a_connection_returned_just_before_it_expires_is_closed_on_time(runtime: Runtime) {
    let settings = Settings { max_lifetime: Some(secs(100)), lifetime_jitter_percent: 0, ..sized(1) };
    let rig = runtime.rig(Settings { idle_timeout: Some(secs(60)), ..settings });
    let held = rig.borrow();
    rig.advance(secs(100) - millis(1));
    rig.release(held);
    rig.advance(secs(2));
    assert_eq!(rig.server.open(), NONE);
}

fn between_fixed_sweeps_a_checkout_and_a_return_each_retire_an_old_connection(runtime: Runtime) {
    let settings = Settings { max_lifetime: Some(secs(100)), lifetime_jitter_percent: 0, ..sized(2) };
    let rig = runtime.rig(Settings { sweep: Sweep::Every(secs(1000)), ..settings });
    let (early, late) = (rig.borrow(), rig.borrow());
    rig.advance(secs(100) - millis(1));
    rig.release(early);
    rig.advance(millis(2));
    rig.release(late);
    assert_eq!(rig.server.open(), [1]);
    assert_eq!(rig.borrow().id, 3);
}

fn heartbeats_bring_neither_a_fixed_sweep_nor_a_shrink_forward(runtime: Runtime) {
    let swept = Settings { sweep: Sweep::Every(secs(100)), idle_timeout: Some(secs(30)), ..sized(1) };
    let shrunk = Settings { shrink_interval: Some(secs(50)), ..sized(1) };
    for settings in [swept, shrunk] {
        let rig = runtime.rig(Settings { heartbeat: Some(secs(7)), ..settings });
        rig.fill(1);
        rig.advance(secs(99));
        assert_eq!(rig.server.open(), [1]);
        rig.advance(secs(1));
        assert_eq!(rig.server.open(), NONE);
    }
}
