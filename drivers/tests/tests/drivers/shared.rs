//! The general shared pool, on a paused clock.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use pool_tokio::shared::{SharedBuilder, SharedGuard, SharedPool};
use pool_tokio::{ErrorKind, Manager, Settings};
use tokio::time::{Instant, sleep, timeout};

const CONNECT: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Server {
    /// For a runtime whose clock cannot be paused.
    connects_at_once: bool,
    refuses: AtomicBool,
    dials: AtomicU32,
    opened: AtomicU32,
    closed: Mutex<Vec<u32>>,
}

#[derive(Default)]
struct Socket {
    number: u32,
    is_dead: AtomicBool,
    is_silent: AtomicBool,
}

impl Manager for Server {
    type Connection = Arc<Socket>;
    type Error = io::Error;

    async fn connect(&self) -> io::Result<Arc<Socket>> {
        self.dials.fetch_add(1, SeqCst);
        if !self.connects_at_once {
            sleep(CONNECT).await;
        }
        if self.refuses.load(SeqCst) {
            return Err(io::Error::other("refused"));
        }
        Ok(Arc::new(Socket { number: self.opened.fetch_add(1, SeqCst) + 1, ..Socket::default() }))
    }

    async fn check(&self, socket: &mut Arc<Socket>) -> io::Result<()> {
        if socket.is_silent.load(SeqCst) { std::future::pending().await } else { Ok(()) }
    }

    /// Notes 0 for a connection that somebody still has.
    async fn close(&self, socket: Arc<Socket>) {
        self.closed.lock().unwrap().push(Arc::into_inner(socket).map_or(0, |socket| socket.number));
    }

    fn is_broken(&self, socket: &mut Arc<Socket>) -> bool {
        socket.is_dead.load(SeqCst)
    }
}

fn builder(max_size: u32, max_borrowers: u32) -> SharedBuilder<Server> {
    SharedPool::builder(Server::default()).max_size(max_size).max_borrowers(max_borrowers)
}

async fn number(pool: &SharedPool<Server>) -> u32 {
    pool.get().await.unwrap().number
}

async fn closed(pool: &SharedPool<Server>) -> Vec<u32> {
    sleep(Duration::from_millis(50)).await;
    pool.manager().closed.lock().unwrap().clone()
}

/// Three callers that each hold for 30 ms and then rest for `rest`. Gives the longest wait.
async fn load(pool: &SharedPool<Server>, rest: Duration, length: Duration) -> Duration {
    let end = Instant::now() + length;
    let caller = async |index: u64| {
        sleep(Duration::from_millis(10 * index)).await;
        let mut longest = Duration::ZERO;
        while Instant::now() < end {
            let asked = Instant::now();
            let guard = pool.get().await.unwrap();
            longest = longest.max(asked.elapsed());
            sleep(Duration::from_millis(30)).await;
            drop(guard);
            sleep(rest).await;
        }
        longest
    };
    join_all((0..3).map(caller)).await.into_iter().max().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_filled_before_another_is_opened_and_spare_ones_go_idle() {
    let pool = builder(10, 4).build().unwrap();
    let guards: Vec<_> = join_all((0..9).map(|_| pool.get())).await.into_iter().map(Result::unwrap).collect();
    assert_eq!(guards.iter().map(|guard| guard.number).collect::<Vec<_>>(), [1, 1, 1, 1, 2, 2, 2, 2, 3]);
    assert_eq!((pool.status().borrowers, pool.manager().dials.load(SeqCst)), (9, 3));
    drop(guards);
    load(&pool, Duration::ZERO, Duration::from_mins(11)).await;
    assert_eq!((closed(&pool).await.len(), pool.manager().dials.load(SeqCst)), (2, 3));
}

#[tokio::test(start_paused = true)]
async fn waiters_are_served_in_order_and_one_that_leaves_loses_no_place() {
    let pool = builder(1, 1).build().unwrap();
    let order = Mutex::new(Vec::new());
    let caller = async |index| {
        let patience = Duration::from_millis(if index == 2 { 150 } else { 9000 });
        if let Ok(guard) = timeout(patience, pool.get()).await {
            order.lock().unwrap().push(index);
            sleep(Duration::from_secs(1)).await;
            drop(guard.unwrap());
        }
    };
    join_all((0..5).map(caller)).await;
    assert_eq!(*order.lock().unwrap(), [0, 1, 3, 4]);
    assert_eq!((pool.status().borrowers, pool.status().waiting), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn each_waiter_has_its_own_deadline_and_max_waiters_holds() {
    let settings = Settings { max_size: Some(1), max_waiters: Some(2), ..Settings::DEFAULT };
    let pool = builder(1, 1).settings(settings).build().unwrap();
    let _held = pool.get().await.unwrap();
    let caller = async |delay| {
        sleep(Duration::from_secs(delay)).await;
        let asked = Instant::now();
        (pool.get().await.unwrap_err().kind(), asked.elapsed().as_secs())
    };
    let expected = [(ErrorKind::Timeout, 30), (ErrorKind::Timeout, 30), (ErrorKind::TooManyWaiters, 0)];
    assert_eq!(join_all([0, 5, 10].map(caller)).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_is_given_up_is_not_lent_and_is_closed_after_its_last_borrower() {
    type Way = fn(&SharedPool<Server>, SharedGuard<Server>);
    let ways: [Way; 4] = [
        |_, guard| SharedGuard::report_failure(guard),
        |_, guard| SharedGuard::discard(guard),
        |_, guard| guard.is_dead.store(true, SeqCst),
        |pool, _| pool.clear(),
    ];
    for give_up in ways {
        let pool = builder(2, 8).build().unwrap();
        let last = pool.get().await.unwrap();
        give_up(&pool, pool.get().await.unwrap());
        assert_eq!((number(&pool).await, closed(&pool).await), (2, vec![]));
        drop(last);
        assert_eq!(closed(&pool).await, [1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_connection_that_dies_or_goes_silent_is_noticed() {
    let pool = builder(3, 8).build().unwrap();
    let first = pool.get().await.unwrap();
    first.is_dead.store(true, SeqCst);
    let second = pool.get().await.unwrap();
    second.is_silent.store(true, SeqCst);
    load(&pool, Duration::ZERO, Duration::from_secs(7)).await;
    assert_eq!([first.number, second.number, number(&pool).await], [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn an_expiring_connection_is_replaced_with_no_gap_under_heavy_and_light_load() {
    for rest in [Duration::ZERO, Duration::from_secs(2)] {
        let pool = builder(2, 8).max_lifetime(Duration::from_mins(1)).build().unwrap();
        pool.warm_up().await.unwrap();
        assert_eq!(load(&pool, rest, Duration::from_mins(3)).await, Duration::ZERO);
        assert_eq!(closed(&pool).await, [1, 2, 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_pool_replaces_an_expiring_connection_after_its_borrowers() {
    let pool = builder(1, 8).max_lifetime(Duration::from_mins(1)).build().unwrap();
    assert!(load(&pool, Duration::ZERO, Duration::from_mins(2)).await < 2 * CONNECT);
    assert_eq!(closed(&pool).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn an_old_connection_serves_on_while_its_replacement_is_refused() {
    let pool = builder(2, 8).build().unwrap();
    pool.warm_up().await.unwrap();
    pool.manager().refuses.store(true, SeqCst);
    pool.rotate();
    assert_eq!(load(&pool, Duration::ZERO, Duration::from_secs(10)).await, Duration::ZERO);
    assert!(closed(&pool).await.is_empty() && pool.manager().dials.load(SeqCst) < 40);
    pool.manager().refuses.store(false, SeqCst);
    assert_eq!(load(&pool, Duration::ZERO, Duration::from_secs(15)).await, Duration::ZERO);
    assert_eq!(closed(&pool).await, [1]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_connect_fails_the_waiters_only_if_no_connection_works() {
    let pool = builder(2, 1).build().unwrap();
    pool.manager().refuses.store(true, SeqCst);
    for outcome in join_all((0..20).map(|_| pool.get())).await {
        assert_eq!(outcome.unwrap_err().to_string(), "could not connect: refused");
    }
    assert_eq!(pool.manager().dials.load(SeqCst), 1);

    pool.manager().refuses.store(false, SeqCst);
    let held = pool.get().await.unwrap();
    pool.manager().refuses.store(true, SeqCst);
    let release = async {
        sleep(Duration::from_secs(5)).await;
        drop(held);
    };
    assert_eq!(tokio::join!(number(&pool), release).0, 1);
}

#[tokio::test(start_paused = true)]
async fn pausing_or_closing_fails_callers_and_leaves_borrowers_alone() {
    let pool = builder(1, 2).build().unwrap();
    let held = pool.get().await.unwrap();
    pool.pause();
    assert_eq!(pool.get().await.unwrap_err().kind(), ErrorKind::Paused);
    pool.resume();
    let second = pool.get().await.unwrap();
    let (waiter, ()) = tokio::join!(pool.get(), async { pool.close() });
    assert_eq!((waiter.unwrap_err().kind(), closed(&pool).await), (ErrorKind::Closed, vec![]));
    drop((held, second));
    pool.close_and_wait(Duration::MAX).await.unwrap();
    assert_eq!(closed(&pool).await, [1]);
    assert_eq!(builder(1, 0).build().unwrap_err().to_string(), "max_borrowers must be at least 1");
}

#[tokio::test(flavor = "multi_thread")]
async fn threads_that_race_never_pass_the_limit_or_open_a_needless_connection() {
    for (max_borrowers, most_opened) in [(16, 1), (2, 3)] {
        let server = Server { connects_at_once: true, ..Server::default() };
        let pool = SharedPool::builder(server).max_size(3).max_borrowers(max_borrowers).build().unwrap();
        let users = Arc::new([const { AtomicU32::new(0) }; 4]);
        let callers = (0..8).map(|_| {
            let (pool, users) = (pool.clone(), Arc::clone(&users));
            tokio::spawn(async move {
                for round in 0..2000 {
                    let Some(guard) = crate::cancel_at(round % 3, pool.get()).await else { continue };
                    let users = &users[guard.as_ref().unwrap().number as usize];
                    assert!(users.fetch_add(1, SeqCst) < max_borrowers);
                    tokio::task::yield_now().await;
                    users.fetch_sub(1, SeqCst);
                }
            })
        });
        join_all(callers).await.into_iter().for_each(Result::unwrap);
        assert!(pool.manager().opened.load(SeqCst) <= most_opened);
        pool.close_and_wait(crate::TIMEOUT).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retirement_that_races_the_last_borrower_closes_the_connection_once_and_after_it() {
    const ROUNDS: u32 = 600;
    let server = Server { connects_at_once: true, ..Server::default() };
    let pool = SharedPool::builder(server).max_size(2).build().unwrap();
    for round in 1..=ROUNDS {
        let (last, retiring) = (pool.get().await.unwrap(), pool.get().await.unwrap());
        assert_eq!([last.number, retiring.number], [round; 2]);
        let (start, runtime) = (std::sync::Barrier::new(2), tokio::runtime::Handle::current());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let _entered = runtime.enter();
                start.wait();
                drop(last);
            });
            start.wait();
            match round % 3 {
                0 => SharedGuard::report_failure(retiring),
                1 => SharedGuard::discard(retiring),
                _ => {
                    drop(retiring);
                    pool.clear();
                }
            }
        });
    }
    pool.close_and_wait(crate::TIMEOUT).await.unwrap();
    let mut closed = closed(&pool).await;
    closed.sort_unstable();
    assert_eq!(closed, Vec::from_iter(1..=ROUNDS));
}

#[tokio::test(start_paused = true)]
async fn callers_sit_out_a_restart_and_a_timeout_in_an_outage_says_why() {
    let pool = builder(2, 8).wait_timeout(Duration::from_secs(5)).build().unwrap();
    let crash = async || {
        pool.get().await.unwrap().is_dead.store(true, SeqCst);
        pool.manager().refuses.store(true, SeqCst);
    };
    crash().await;
    let restart = async {
        sleep(Duration::from_secs(3)).await;
        pool.manager().refuses.store(false, SeqCst);
    };
    assert_eq!(tokio::join!(join_all((0..8).map(|_| number(&pool))), restart).0, [2; 8]);

    crash().await;
    let caller = async |delay| {
        sleep(Duration::from_millis(delay)).await;
        let error = pool.get().await.unwrap_err();
        (error.kind(), error.cause().map(ToString::to_string))
    };
    assert_eq!(join_all([0, 1, 900].map(caller)).await, vec![(ErrorKind::Timeout, Some("refused".into())); 3]);
}
