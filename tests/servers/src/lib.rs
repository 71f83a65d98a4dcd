//! Real servers for tests, each on a port of 127.0.0.1 with a temporary folder, and gone when dropped.

mod certificates;
mod mariadb;
mod mongodb;
mod pgbouncer;
mod postgres;
mod rabbitmq;
mod redis;

use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub use certificates::{Authority, Identity};
pub use mariadb::MariaDb;
pub use mongodb::{Mongod, ReplicaSet};
pub use pgbouncer::PgBouncer;
pub use postgres::Postgres;
pub use rabbitmq::RabbitMq;
pub use redis::Redis;

/// A port that is free now, and below the range from which the system gives ports to clients.
pub fn free_port() -> u16 {
    let is_free = |&port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(10_000..32_768)).take(1000).find(is_free).expect("no free port")
}

/// Waits for something that a real server does in its own time.
#[track_caller]
pub fn wait_for(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(3);
    while !is_done() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    assert!(output.status.success(), "{:?}: {}", command.get_program(), String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// A process that we started, and kill when dropped.
pub struct Process(Child);

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program())))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// Sends a signal, such as "STOP" or "CONT".
    pub fn signal(&self, signal: &str) {
        output_of(Command::new("kill").args(["-s", signal, &self.id().to_string()]));
    }

    /// Sends a signal that ends the process, and waits for that.
    pub fn end_with(mut self, signal: &str) {
        self.signal(signal);
        self.0.wait().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
