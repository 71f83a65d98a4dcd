//! A buffer pool in a `static`: 64 tasks share four buffers, which caps the memory that they use.
//!
//! The raw pool needs no manager, runtime or allocator, and its `get` works on any executor.
//!
//! ```sh
//! cargo run -p pool-examples --bin buffers
//! ```

use pool_core::raw::StaticPool;
use tokio::io::{self, AsyncRead, AsyncReadExt};
use tokio::task::JoinSet;

const TASKS: usize = 64;
const BUFFER_SIZE: usize = 16 * 1024;

/// Four buffers, and room for every task to wait for one.
static BUFFERS: StaticPool<[u8; BUFFER_SIZE], 4, TASKS> = StaticPool::new([[0; BUFFER_SIZE]; 4]);

async fn count_lines(mut input: impl AsyncRead + Unpin) -> anyhow::Result<usize> {
    // It still holds its last borrower's bytes, so look only at those just read.
    let mut buffer = BUFFERS.get().await?;
    let mut lines = 0;
    while let length @ 1.. = input.read(&mut *buffer).await? {
        lines += buffer[..length].iter().filter(|&&byte| byte == b'\n').count();
    }
    Ok(lines)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let tasks: JoinSet<_> = (0..TASKS).map(|_| count_lines(io::repeat(b'\n').take(100_000))).collect();
    let lines = tasks.join_all().await.into_iter().sum::<anyhow::Result<usize>>()?;
    println!("{TASKS} tasks counted {lines} lines, and {} of {} buffers are back", BUFFERS.idle(), BUFFERS.capacity());
    Ok(())
}
