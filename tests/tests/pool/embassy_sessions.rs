//! Sessions on embassy: a child pool for each of the parent's slots, and one task for all the runners.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;

use embassy_futures::join::{join, join_array};
use embassy_futures::select::select;
use embassy_time::Timer;
use pool_embassy::raw::{Inline, RawGuard, StaticPool};
use pool_embassy::{Guard, Manager, Pool};
use pool_tests::embassy_clock::block_on;

use crate::prelude::*;

type Log = RefCell<Vec<String>>;

/// Opens sessions on whichever link has this pool now. A session is that link's number.
struct Sessions<'a> {
    link: Cell<u32>,
    log: &'a Log,
}

impl Manager for Sessions<'_> {
    type Connection = u32;
    type Error = Infallible;

    async fn connect(&self) -> Result<u32, Infallible> {
        Ok(self.link.get())
    }

    async fn close(&self, link: u32) {
        Timer::after_millis(10).await;
        self.log.borrow_mut().push(format!("a session of {link}"));
    }
}

type SessionPool<'a> = Pool<Sessions<'a>, 2, 2>;

struct Link<'a> {
    number: u32,
    sessions: RawGuard<'a, &'a SessionPool<'a>, Inline<2, 0>>,
}

struct Links<'a> {
    spare: &'a StaticPool<&'a SessionPool<'a>, 2, 0>,
    opened: Cell<u32>,
    log: &'a Log,
}

impl<'a> Manager for Links<'a> {
    type Connection = Link<'a>;
    type Error = Infallible;

    async fn connect(&self) -> Result<Link<'a>, Infallible> {
        self.opened.update(|opened| opened + 1);
        let sessions = self.spare.try_get().expect("there is a child pool for each slot");
        sessions.manager().link.set(self.opened.get());
        // In case the last link was dropped without its `close`.
        sessions.clear();
        sessions.resume();
        Ok(Link { number: self.opened.get(), sessions })
    }

    async fn close(&self, link: Link<'a>) {
        link.sessions.clear_with(Clear { pause: true, interrupt: true });
        let _ = link.sessions.drain(secs(2)).await;
        self.log.borrow_mut().push(format!("link {}", link.number));
    }
}

#[test]
fn each_link_has_its_own_sessions_which_close_first() {
    // A pool that borrows another of the same lifetime has to outlive both, as a static would.
    let log: &Log = Box::leak(Box::default());
    let children = Box::leak(Box::new([(); 2].map(|()| SessionPool::new(Sessions { link: Cell::new(0), log }))));
    let spare = Box::leak(Box::new(StaticPool::new(children.each_ref())));
    let links = Pool::<_, 2, 2>::new(Links { spare, opened: Cell::new(0), log });
    let runners = join(links.runner(), join_array(children.each_ref().map(Pool::runner)));

    let test = async {
        let (first, second) = (links.get().await.unwrap(), links.get().await.unwrap());
        let child = *first.sessions;
        let (idle, lent) = (child.get().await.unwrap(), child.get().await.unwrap());
        assert_eq!((*idle, *lent, *second.sessions.get().await.unwrap()), (1, 1, 2));
        drop(idle);

        Guard::discard(first);
        Timer::after_secs(1).await;
        assert_eq!(log.take(), ["a session of 1"]);
        assert_eq!(child.get().await.unwrap_err().kind(), ErrorKind::Paused);
        drop(lent);

        let third = links.get().await.unwrap();
        assert_eq!(log.take(), ["a session of 1", "link 1"]);
        assert!(std::ptr::eq(*third.sessions, child));
        assert_eq!(*third.sessions.get().await.unwrap(), 3);
        assert_eq!(second.sessions.status().idle, 1);
    };
    assert!(block_on(select(runners, test)).is_second());
}
