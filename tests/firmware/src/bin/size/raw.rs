//! The program with a raw pool of channels that are open from the start.

#![no_std]
#![no_main]

mod common;

use common::{Channel, SLOTS, WAITERS, serve};
use pool_embassy::raw::StaticPool;

static POOL: StaticPool<Channel, SLOTS, WAITERS> = StaticPool::new([const { Channel(1) }; SLOTS]);

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    serve(async || {
        // Only so that this program has all the code of the one without a pool.
        let Ok(_) = Channel::open().await else { return false };
        let Ok(mut channel) = POOL.get().await else { return false };
        !channel.is_down() && channel.exchange().await.is_ok()
    })
    .await;
}
