//! One interface to the tokio and std clusters, each on a virtual clock.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pool_core::Settings;
use pool_core::topology::Need;
use pool_std::VirtualClock;
use pool_std::cluster::ServerStatus;
use tokio::runtime::Runtime;

use crate::world::{Name, Server, World};

/// A caller in the background. It ends with the server that did its work, or with an error's text.
#[derive(Clone, Default)]
pub struct Call(Arc<OnceLock<Result<Name, String>>>);

impl Call {
    fn end(&self, result: Result<Name, impl ToString>) {
        self.0.set(result.map_err(|error| error.to_string())).unwrap();
    }

    pub fn is_waiting(&self) -> bool {
        self.0.get().is_none()
    }

    #[track_caller]
    pub fn result(&self) -> Result<Name, String> {
        self.0.get().expect("the call is still waiting").clone()
    }
}

pub trait Rig {
    fn new(world: &World, seeds: &[Name], settings: Settings) -> Self;
    /// Starts a `run` that holds its connection for `millis`, and writes if it needs the primary.
    fn hold(&self, need: Need, millis: u64) -> Call;
    /// Takes a connection and reports a failure on it.
    fn report_failure(&self, need: Need);
    /// Counts what 100 checkouts and returns allocate, once every server has an idle connection.
    fn allocations(&self, need: Need) -> u64;
    fn advance(&self, millis: u64);
    fn status(&self) -> Vec<ServerStatus>;
    fn close(&self);
    fn drop_cluster(&mut self);

    fn call(&self, need: Need) -> Call {
        self.hold(need, 0)
    }
}

fn managers(world: &World, clock: &VirtualClock) -> impl Fn(&Name) -> Server + use<> {
    let (world, clock) = (world.clone(), clock.clone());
    move |name| {
        assert_ne!(*name, "unmanageable", "a manager that is meant to panic");
        Server { world: world.clone(), name, clock: clock.clone() }
    }
}

pub struct OnTokio {
    pub cluster: Option<pool_tokio::cluster::Cluster<Server>>,
    pub runtime: Runtime,
    world: World,
}

pub fn paused_runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

impl Rig for OnTokio {
    fn new(world: &World, seeds: &[Name], settings: Settings) -> Self {
        let builder = pool_tokio::cluster::Cluster::builder(seeds.to_vec(), managers(world, &VirtualClock::new()));
        let runtime = paused_runtime();
        let cluster = runtime.block_on(async { builder.settings(settings).build().unwrap() });
        Self { cluster: Some(cluster), runtime, world: world.clone() }
    }

    fn hold(&self, need: Need, millis: u64) -> Call {
        let (call, cluster, world) = (Call::default(), self.cluster.clone().unwrap(), self.world.clone());
        let ending = call.clone();
        self.runtime.spawn(async move {
            let result = cluster.run(need, async move |connection| {
                if millis > 0 {
                    tokio::time::sleep(Duration::from_millis(millis)).await;
                }
                world.work(connection, need == Need::Primary)
            });
            ending.end(result.await);
        });
        self.advance(0);
        call
    }

    fn report_failure(&self, need: Need) {
        let guard = self.runtime.block_on(self.cluster.as_ref().unwrap().get(need)).unwrap();
        pool_tokio::cluster::Guard::report_failure(guard, "reported");
        self.advance(0);
    }

    fn allocations(&self, need: Need) -> u64 {
        let cycles = || {
            self.runtime.block_on(async {
                for _ in 0..100 {
                    drop(self.cluster.as_ref().unwrap().get(need).await.unwrap());
                }
            })
        };
        cycles();
        allocation_counter::measure(cycles).count_total
    }

    fn advance(&self, millis: u64) {
        self.runtime.block_on(async {
            if millis > 0 {
                tokio::time::sleep(Duration::from_millis(millis)).await;
            }
            // Sleeping would move the clock, so let every task that can run do so by yielding.
            for _ in 0..50 {
                tokio::task::yield_now().await;
            }
        });
    }

    fn status(&self) -> Vec<ServerStatus> {
        self.cluster.as_ref().unwrap().status()
    }

    fn close(&self) {
        self.runtime.block_on(async { self.cluster.as_ref().unwrap().close() });
        self.advance(0);
    }

    fn drop_cluster(&mut self) {
        self.runtime.block_on(async { self.cluster = None });
        self.advance(0);
    }
}

pub struct OnThreads {
    cluster: Option<pool_std::cluster::Cluster<Server>>,
    clock: VirtualClock,
    world: World,
}

impl Rig for OnThreads {
    fn new(world: &World, seeds: &[Name], settings: Settings) -> Self {
        let clock = VirtualClock::new();
        let builder = pool_std::cluster::Cluster::builder(seeds.to_vec(), managers(world, &clock));
        let cluster = builder.settings(settings).clock(clock.clone()).build().unwrap();
        Self { cluster: Some(cluster), clock, world: world.clone() }
    }

    fn hold(&self, need: Need, millis: u64) -> Call {
        let (call, cluster, world) = (Call::default(), self.cluster.clone().unwrap(), self.world.clone());
        let (ending, clock) = (call.clone(), self.clock.clone());
        self.clock.spawn(move || {
            ending.end(cluster.run(need, |connection| {
                clock.sleep(Duration::from_millis(millis));
                world.work(connection, need == Need::Primary)
            }));
        });
        self.clock.settle();
        call
    }

    fn report_failure(&self, need: Need) {
        let cluster = self.cluster.clone().unwrap();
        self.clock.spawn(move || pool_std::cluster::Guard::report_failure(cluster.get(need).unwrap(), "reported"));
        self.clock.settle();
    }

    fn allocations(&self, need: Need) -> u64 {
        let cluster = self.cluster.clone().unwrap();
        let cycles = move || (0..100).for_each(|_| drop(cluster.get(need).unwrap()));
        let measure = move || {
            cycles();
            allocation_counter::measure(cycles).count_total
        };
        self.clock.spawn(measure).join().unwrap()
    }

    fn advance(&self, millis: u64) {
        self.clock.advance(Duration::from_millis(millis));
    }

    fn status(&self) -> Vec<ServerStatus> {
        self.cluster.as_ref().unwrap().status()
    }

    fn close(&self) {
        self.cluster.as_ref().unwrap().close();
        self.clock.settle();
    }

    fn drop_cluster(&mut self) {
        self.cluster = None;
        self.clock.settle();
    }
}
