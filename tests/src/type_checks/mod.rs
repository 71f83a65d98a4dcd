//! What the compiler must refuse: `Send`, `Sync`, variance and lifetimes of pools and guards.
//!
//! Each doctest that must fail stands beside a twin that compiles and differs in one place, so that
//! it cannot fail for another reason. rustdoc checks the error codes too under `RUSTC_BOOTSTRAP=1`.

use std::marker::PhantomData;

/// `Send`, but not `Sync`.
pub type NotSync = std::cell::Cell<u8>;
/// `Sync`, but not `Send`.
pub type NotSend = std::sync::MutexGuard<'static, u8>;
/// A subtype of [`Specific`]. Unlike references with two lifetimes, both are `'static`.
pub type General = for<'a> fn(&'a u8);
/// A supertype of [`General`].
pub type Specific = fn(&'static u8);

/// Compiles if `T` is `Send`.
pub fn send<T: Send>() {}
/// Compiles if `T` is `Sync`.
pub fn sync<T: Sync>() {}
/// Compiles if the value is `Send`.
pub fn send_value(_: impl Send) {}

/// A manager of connections `C` and errors `E`, which is as `Send` and `Sync` as `S`. It is
/// covariant in `C`, so that only a pool can stand in the way of subtyping.
pub struct Of<C, E = (), S = ()>(PhantomData<(Makes<C>, Makes<E>, S)>);

type Makes<T> = fn() -> T;

impl<C: Send + 'static> pool_tokio::Manager for Of<C> {
    type Connection = C;
    type Error = ();

    async fn connect(&self) -> Result<C, ()> {
        Err(())
    }
}

impl<C: Send + 'static> pool_std::Manager for Of<C> {
    type Connection = C;
    type Error = ();

    fn connect(&self) -> Result<C, ()> {
        Err(())
    }
}

impl<C, E: Clone, S> pool_embassy::Manager for Of<C, E, S> {
    type Connection = C;
    type Error = E;

    async fn connect(&self) -> Result<C, E> {
        std::future::pending().await
    }
}

/// Makes a pair of doctests from each row. `T` is the first type in one and the second in the other.
#[cfg(doctest)]
macro_rules! twins {
    ($($name:ident: $good:ty | $bad:ty => $error:ident $code:block)*) => {$(
        #[doc = twins!(@ "", $good, $code)]
        #[doc = twins!(@ concat!("compile_fail,", stringify!($error)), $bad, $code)]
        mod $name {}
    )*};
    (@ $attributes:expr, $type:ty, $code:block) => {
        concat!(
            "```", $attributes, "\n",
            "use pool_core::raw::*; use pool_tests::type_checks::*;\n",
            "type T = ", stringify!($type), ";\n",
            stringify!($code), "\n```"
        )
    };
}

/// Pins that `$type`, which mentions `C`, is neither covariant nor contravariant in it.
#[cfg(doctest)]
macro_rules! invariant {
    ($($name:ident: $type:ty,)*) => {$(
        mod $name {
            twins! {
                is_not_covariant: General | Specific => E0308 {
                    type Subject<C> = $type;
                    fn convert(subject: Subject<General>) -> Subject<T> { subject }
                }
                is_not_contravariant: Specific | General => E0308 {
                    type Subject<C> = $type;
                    fn convert(subject: Subject<Specific>) -> Subject<T> { subject }
                }
            }
        }
    )*};
}

#[cfg(doctest)]
mod embassy;
#[cfg(doctest)]
mod hosted;
#[cfg(doctest)]
mod raw;
