//! Has `cargo test` compile the code in the docs of the drivers. The tests are in `tests/drivers`.

#![cfg(doctest)]

#[doc = include_str!("../../../docs/drivers/postgres.md")]
mod postgres {}

#[doc = include_str!("../../../docs/drivers/postgres-connecting.md")]
mod postgres_connecting {}

#[doc = include_str!("../../../docs/drivers/redis.md")]
mod redis {}

#[doc = include_str!("../../../docs/drivers/sqlx.md")]
mod sqlx {}

#[doc = include_str!("../../../docs/shared.md")]
mod shared {}
