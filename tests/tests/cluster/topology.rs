//! The topology with no runtime, as a driver of its own would use it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

use pool_core::topology::{
    Answer, CheckFailure, Duty, Host, Monitor, Need, Outcome, Progress, Report, Reporter, Role, Roles, Timing,
    Topology, Watch,
};
use pool_core::{Instant, Span};
use pool_tests::mock::Bell;

use crate::world::Name;

const START: Instant = Instant::ORIGIN;

fn answer(role: Role) -> Outcome<Report<Name>> {
    Ok(Answer { report: Report::new(role), round_trip: Span::ZERO })
}

/// Servers `a`, `b` and so on, which have each just reported a role.
fn checked(roles: &[Role]) -> Topology<Roles<Name>> {
    let mut topology =
        Topology::new(Roles::default(), ["a", "b", "c"].into_iter().take(roles.len()), Timing::default());
    roles.iter().enumerate().for_each(|(position, &role)| finish(&mut topology, position, answer(role)));
    topology
}

fn finish(topology: &mut Topology<Roles<Name>>, position: usize, outcome: Outcome<Report<Name>>) {
    topology.finish_check(topology.view().servers()[position].id(), outcome, START);
}

fn next_checks(topology: &Topology<Roles<Name>>) -> Vec<Duration> {
    let servers = topology.view().servers().iter();
    servers.map(|server| (topology.next_check(server.id()).unwrap() - START).as_duration()).collect()
}

#[test]
fn only_a_new_primary_brings_the_check_of_the_other_primaries_forward() {
    let Timing { probe_interval: usual, min_probe_interval: early, .. } = Timing::default();
    let mut topology = checked(&[Role::Primary, Role::Replica, Role::Primary]);
    assert_eq!(next_checks(&topology), [early, usual, usual]);
    finish(&mut topology, 0, answer(Role::Primary));
    assert_eq!(next_checks(&topology), [usual; 3]);
}

#[test]
fn every_pair_of_servers_is_as_likely_to_be_compared() {
    let (topology, mut pairs) = (checked(&[Role::Replica; 3]), BTreeSet::new());
    for draws in [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]] {
        let (mut draws, compared) = (draws.into_iter().zip([3, 2]), Mutex::new(Vec::new()));
        let draw = |bound| draws.next().filter(|&(_, expected)| bound == expected).unwrap().0;
        let load = |position| {
            compared.lock().unwrap().push(position);
            0
        };
        topology.view().choose(Need::Any, draw, load).unwrap();
        pairs.insert(compared.into_inner().unwrap());
    }
    assert_eq!(Vec::from_iter(pairs), [[0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]]);
}

#[test]
fn a_failed_check_is_described_by_its_sources_with_none_repeated() {
    #[derive(Debug)]
    struct Wrapper(&'static str, io::Error);

    impl fmt::Display for Wrapper {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }
    }

    impl std::error::Error for Wrapper {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.1)
        }
    }

    for text in ["db error", "db error: disk full"] {
        let mut topology = checked(&[Role::Primary]);
        finish(&mut topology, 0, Err(CheckFailure::caused_by(Wrapper(text, io::Error::other("disk full")))));
        let error = topology.view().explain(Need::Primary, Span::ZERO);
        assert_eq!(error.servers()[0].error.as_deref(), Some("db error: disk full"));
    }
}

/// Keeps its monitors for the test to step.
#[derive(Default)]
struct ByHand(Mutex<Vec<Monitor<Self>>>);

impl Host for ByHand {
    type Rules = Roles<Name>;
    type Backend = Reporter<Self>;

    fn open(&self, _: &Name, reporter: Reporter<Self>) -> Reporter<Self> {
        reporter
    }

    fn spawn(&self, monitor: Monitor<Self>) {
        self.0.lock().unwrap().push(monitor);
    }
}

/// One primary, just checked, and its monitor.
fn watched() -> (Watch<ByHand>, Monitor<ByHand>) {
    let watch = Watch::new(ByHand::default(), Roles::default(), ["a"], Timing::default());
    watch.start(START);
    let monitor = watch.host().0.lock().unwrap().remove(0);
    monitor.finish(answer(Role::Primary), START);
    (watch, monitor)
}

#[test]
fn asking_for_a_check_wakes_the_monitor_and_leaves_the_server_in_use() {
    let ((watch, monitor), bell) = (watched(), Arc::new(Bell::default()));
    let step = || monitor.step(START, &Arc::clone(&bell).into());
    assert_eq!(step(), Progress::WaitUntil(START + Span::from_millis(10_000)));
    monitor.backend().request_check();
    assert_eq!((bell.rings(), step()), (1, Progress::WaitUntil(START + Span::from_millis(500))));
    assert!(watch.try_select(Need::Primary).is_some());
}

#[test]
fn a_reported_failure_cuts_the_check_under_way_short() {
    let ((watch, monitor), bell) = (watched(), Arc::new(Bell::default()));
    let waker = Waker::from(Arc::clone(&bell));
    assert!(matches!(monitor.step(START + Span::from_millis(10_000), &waker), Progress::Ready(Duty::Check { .. })));
    assert!(!monitor.is_cancelled(&waker));
    watch.report_failure(watch.try_select(Need::Primary).unwrap().origin(), &"reset");
    assert_eq!((bell.rings(), monitor.is_cancelled(&waker)), (1, true));
}

#[test]
fn a_search_that_is_dropped_leaves_no_waker_behind() {
    let ((watch, _monitor), bell) = (watched(), Arc::new(Bell::default()));
    let mut search = watch.select(Need::Replica, START);
    assert!(matches!(search.step(START, &Arc::clone(&bell).into()), Progress::WaitUntil(_)));
    drop(search);
    assert_eq!(Arc::strong_count(&bell), 1);
}
