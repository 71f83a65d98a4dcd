//! A manager that is only a closure.

use std::fmt;

use crate::Manager;

/// A manager that opens connections with `connect`, and neither checks nor resets them.
///
/// ```
/// use pool_std::{FromFn, Pool, from_fn};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let manager = from_fn(|| Ok(String::with_capacity(4096)));
/// let pool: Pool<FromFn<String, std::io::Error>> = Pool::builder(manager).build()?;
/// assert!(pool.get()?.capacity() >= 4096);
/// # Ok(()) }
/// ```
pub fn from_fn<C, E>(connect: impl Fn() -> Result<C, E> + Send + Sync + 'static) -> FromFn<C, E> {
    FromFn(Box::new(connect))
}

/// The manager that [`from_fn`] makes, for connections of type `C` and errors of type `E`.
// Boxed, so that a pool's type can be written in a struct. Only a connect pays for that.
pub struct FromFn<C, E>(Box<dyn Fn() -> Result<C, E> + Send + Sync>);

impl<C: Send + 'static, E: Send + Sync + 'static> Manager for FromFn<C, E> {
    type Connection = C;
    type Error = E;

    fn connect(&self) -> Result<C, E> {
        self.0()
    }
}

impl<C, E> fmt::Debug for FromFn<C, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromFn").finish_non_exhaustive()
    }
}
