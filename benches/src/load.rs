//! Keeping tasks or threads cycling, and counting the cycles that end within a window.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use tokio::runtime::{Builder, Runtime};

const WARM_UP: Duration = Duration::from_millis(4);

const WARMING: u8 = 0;
const MEASURING: u8 = 1;
const OVER: u8 = 2;

/// What a run reports, in nanoseconds.
#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    /// The window, divided by the cycles of all users together.
    Cycle,
    /// This quantile of the time that a checkout took.
    Wait(f64),
}

/// What a user does while it has a connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Nothing,
    Yield,
    /// Computes for this many steps.
    Work(u32),
}

#[derive(Clone, Copy)]
pub struct Load {
    /// tokio's workers. Zero is a current-thread runtime.
    pub workers: usize,
    /// Tasks or threads.
    pub users: usize,
    pub size: u32,
    pub hold: Hold,
    pub metric: Metric,
    pub window: Duration,
}

/// Read at every cycle, so alone on its cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Signal {
    phase: AtomicU8,
    started: AtomicUsize,
}

/// One user's count.
pub struct Meter {
    load: Load,
    signal: Arc<Signal>,
    is_early: bool,
    cycles: u64,
    waits: Option<(Histogram<u32>, Instant)>,
}

impl Meter {
    fn new(load: Load, signal: &Arc<Signal>) -> Self {
        let waits = (load.metric != Metric::Cycle).then(|| (Histogram::new(2).unwrap(), Instant::now()));
        Self { load, signal: Arc::clone(signal), is_early: true, cycles: 0, waits }
    }

    /// Users that never yield first spin until all have a core, so that they really overlap.
    pub fn start(&mut self) {
        self.signal.started.fetch_add(1, Relaxed);
        let must_overlap = self.load.hold == Hold::Nothing && self.load.users <= self.load.workers;
        while must_overlap && self.signal.started.load(Relaxed) < self.load.users {
            std::hint::spin_loop();
        }
    }

    /// Whether some tasks have yet to be polled. tokio is slow to get to them while others are busy.
    #[inline]
    pub fn is_early(&mut self) -> bool {
        self.is_early = self.is_early && self.signal.started.load(Relaxed) < self.load.users;
        self.is_early
    }

    /// Counts the cycle that has just ended, and says whether to do another.
    #[inline]
    pub fn goes_on(&mut self) -> bool {
        let phase = self.signal.phase.load(Relaxed);
        self.cycles += u64::from(phase == MEASURING);
        if let Some((_, asked)) = &mut self.waits {
            *asked = Instant::now();
        }
        phase != OVER
    }

    /// A wait that outlasts the window counts too, or a starved user would go unseen.
    #[inline]
    pub fn got<T>(&mut self, connection: &T) {
        std::hint::black_box(connection);
        if let Some((waits, asked)) = &mut self.waits
            && self.signal.phase.load(Relaxed) != WARMING
        {
            waits.record(asked.elapsed().as_nanos() as u64).unwrap();
        }
    }
}

impl Load {
    pub fn runtime(&self) -> Runtime {
        match self.workers {
            0 => Builder::new_current_thread().enable_all().build(),
            workers => Builder::new_multi_thread().worker_threads(workers).enable_all().build(),
        }
        .unwrap()
    }

    /// Runs `user` as each of the tasks.
    pub fn on_tasks<F>(self, runtime: &Runtime, mut user: impl FnMut(Meter) -> F) -> f64
    where
        F: Future<Output = Meter> + Send + 'static,
    {
        let signal = Arc::default();
        let tasks: Vec<_> = (0..self.users).map(|_| runtime.spawn(user(Meter::new(self, &signal)))).collect();
        std::thread::scope(|scope| {
            let timer = scope.spawn(|| self.time_window(&signal));
            let meters = runtime.block_on(async {
                let mut meters = Vec::new();
                for task in tasks {
                    meters.push(task.await.unwrap());
                }
                meters
            });
            self.result(timer.join().unwrap(), meters)
        })
    }

    /// Runs `user` as each of the threads.
    pub fn on_threads(self, user: impl Fn(Meter) -> Meter + Sync) -> f64 {
        let signal = Arc::default();
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..self.users).map(|_| scope.spawn(|| user(Meter::new(self, &signal)))).collect();
            let window = self.time_window(&signal);
            self.result(window, threads.into_iter().map(|thread| thread.join().unwrap()).collect())
        })
    }

    fn time_window(&self, signal: &Signal) -> Duration {
        while signal.started.load(Relaxed) < self.users {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(WARM_UP.max(self.window / 25));
        let start = Instant::now();
        signal.phase.store(MEASURING, Relaxed);
        std::thread::sleep(self.window);
        signal.phase.store(OVER, Relaxed);
        start.elapsed()
    }

    fn result(&self, window: Duration, meters: Vec<Meter>) -> f64 {
        match self.metric {
            Metric::Cycle => {
                window.as_nanos() as f64 / meters.iter().map(|meter| meter.cycles).sum::<u64>().max(1) as f64
            }
            Metric::Wait(quantile) => {
                let waits: Histogram<u32> = meters.into_iter().filter_map(|meter| Some(meter.waits?.0)).sum();
                waits.value_at_quantile(quantile) as f64
            }
        }
    }
}

/// A chain of dependent multiplications that the compiler cannot shorten.
#[inline(never)]
pub fn compute(steps: u32) {
    (0..steps).fold(1u64, |value, _| std::hint::black_box(value).wrapping_mul(3));
}

/// How many steps of [`compute`] take this long.
pub fn steps_in(time: Duration) -> u32 {
    const TRIAL: u32 = 100_000;
    let trial = || {
        let start = Instant::now();
        compute(TRIAL);
        start.elapsed()
    };
    let fastest = std::iter::repeat_with(trial).take(20).min().unwrap();
    (time.div_duration_f64(fastest) * f64::from(TRIAL)).round() as u32
}

/// A contender whose tasks each loop on `$get`, hold what it gives, and drop it.
macro_rules! on_tokio {
    ($name:expr, $load:expr, $build:expr, |$pool:ident| $get:expr) => {{
        let load: $crate::load::Load = $load;
        $crate::race::Contender::new($name, move || {
            let runtime = load.runtime();
            let pool = std::sync::Arc::new(runtime.block_on(async { $build }));
            load.on_tasks(&runtime, |mut meter| {
                let pool = std::sync::Arc::clone(&pool);
                async move {
                    let $pool = &*pool;
                    meter.start();
                    while meter.goes_on() {
                        let connection = $get;
                        meter.got(&connection);
                        if load.hold == $crate::load::Hold::Yield {
                            while meter.is_early() {
                                Box::pin(tokio::time::sleep(std::time::Duration::from_millis(1))).await;
                            }
                            tokio::task::yield_now().await;
                        }
                    }
                    meter
                }
            })
        })
    }};
}
pub(crate) use on_tokio;

/// As `on_tokio`, with threads.
macro_rules! on_threads {
    ($name:expr, $load:expr, $build:expr, |$pool:ident| $get:expr) => {{
        let load: $crate::load::Load = $load;
        $crate::race::Contender::new($name, move || {
            let $pool = &$build;
            load.on_threads(|mut meter| {
                meter.start();
                while meter.goes_on() {
                    let connection = $get;
                    meter.got(&connection);
                    match load.hold {
                        $crate::load::Hold::Nothing => {}
                        $crate::load::Hold::Yield => std::thread::yield_now(),
                        $crate::load::Hold::Work(steps) => $crate::load::compute(steps),
                    }
                }
                meter
            })
        })
    }};
}
pub(crate) use on_threads;
