//! A manager that is only a closure.

use std::fmt;

use super::BoxFuture;
use crate::Manager;

/// A manager that opens connections with `connect`, and neither checks nor resets them.
///
/// ```
/// use pool_tokio::{FromFn, Pool, from_fn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let manager = from_fn(|| async { Ok(String::with_capacity(4096)) });
/// let pool: Pool<FromFn<String, std::io::Error>> = Pool::builder(manager).build()?;
/// assert!(pool.get().await?.capacity() >= 4096);
/// # Ok(()) }
/// ```
pub fn from_fn<C, E, F>(connect: impl Fn() -> F + Send + Sync + 'static) -> FromFn<C, E>
where
    F: Future<Output = Result<C, E>> + Send + 'static,
{
    FromFn(Box::new(move || Box::pin(connect())))
}

/// The manager that [`from_fn`] makes, for connections of type `C` and errors of type `E`.
// Boxed, so that a pool's type can be written in a struct. Only a connect pays for that.
pub struct FromFn<C, E>(Box<dyn Fn() -> BoxFuture<'static, Result<C, E>> + Send + Sync>);

impl<C: Send + 'static, E: Send + Sync + 'static> Manager for FromFn<C, E> {
    type Connection = C;
    type Error = E;

    async fn connect(&self) -> Result<C, E> {
        self.0().await
    }
}

impl<C, E> fmt::Debug for FromFn<C, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromFn").finish_non_exhaustive()
    }
}
