//! SQLite on threads: eight of them move money between accounts through four connections.
//!
//! ```sh
//! cargo run -p pool-examples --bin sqlite
//! ```

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use pool_std::{Manager, Pool, RunError};
use rusqlite::{Connection, ErrorCode};

const THREADS: u32 = 8;
const TRANSFERS: u32 = 100;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER CHECK (balance >= 0));
    INSERT INTO accounts VALUES (0, 100), (1, 100), (2, 100), (3, 100);";

struct Sqlite(PathBuf);

impl Manager for Sqlite {
    type Connection = Connection;
    type Error = rusqlite::Error;

    fn connect(&self) -> rusqlite::Result<Connection> {
        let connection = Connection::open(&self.0)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(connection)
    }

    fn needs_reset(&self, connection: &mut Connection) -> bool {
        !connection.is_autocommit()
    }

    fn reset(&self, connection: &mut Connection) -> rusqlite::Result<()> {
        if connection.is_autocommit() { Ok(()) } else { connection.execute_batch("ROLLBACK") }
    }
}

/// Whether there was enough money. An overdraft fails half way, and the pool rolls that half back.
fn transfer(pool: &Pool<Sqlite>, from: u32, to: u32, amount: u32) -> anyhow::Result<bool> {
    let result = pool.run(|conn| {
        conn.execute_batch("BEGIN IMMEDIATE")?;
        conn.execute("UPDATE accounts SET balance = balance + ?2 WHERE id = ?1", (to, amount))?;
        conn.execute("UPDATE accounts SET balance = balance - ?2 WHERE id = ?1", (from, amount))?;
        conn.execute_batch("COMMIT")
    });
    match result {
        Ok(()) => Ok(true),
        Err(RunError::Work(error)) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn count_refusals(pool: &Pool<Sqlite>, thread: u32) -> anyhow::Result<u32> {
    (0..TRANSFERS).map(|step| Ok(u32::from(!transfer(pool, thread % 4, (thread + 1) % 4, step * 5)?))).sum()
}

fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let pool = Pool::builder(Sqlite(folder.path().join("bank.db"))).max_size(4).build()?;
    pool.run(|conn| conn.execute_batch(SCHEMA))?;

    let refused = thread::scope(|scope| {
        let pool = &pool;
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || count_refusals(pool, thread))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a thread panicked")).sum::<anyhow::Result<u32>>()
    })?;

    let total: u32 = pool.run(|conn| conn.query_row("SELECT sum(balance) FROM accounts", [], |row| row.get(0)))?;
    println!("{refused} of {} transfers were refused, and the bank holds {total}", THREADS * TRANSFERS);
    Ok(pool.close_and_wait(Duration::from_secs(5))?)
}
