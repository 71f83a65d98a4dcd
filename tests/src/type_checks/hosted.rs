/// `$connect` is how a manager of that runtime fails to connect.
macro_rules! checks_for {
    ($runtime:ident, $connect:item) => {
        mod $runtime {
            twins! {
                a_pool_is_send_and_sync_because_connections_must_be_send: NotSync | NotSend => E0277 {
                    struct Manager;
                    impl $runtime::Manager for Manager {
                        type Connection = T;
                        type Error = ();
                        $connect
                    }
                    send::<$runtime::Pool<Of<NotSync>>>();
                    sync::<$runtime::Pool<Of<NotSync>>>();
                }
                a_guard_is_send_and_for_sync_connections_sync: u8 | NotSync => E0277 {
                    send::<$runtime::Guard<Of<NotSync>>>();
                    sync::<$runtime::Guard<Of<T>>>();
                }
                an_owned_guard_is_send_and_for_sync_connections_sync: u8 | NotSync => E0277 {
                    send::<$runtime::OwnedGuard<Of<NotSync>>>();
                    sync::<$runtime::OwnedGuard<Of<T>>>();
                }
                a_guard_does_not_outlive_its_pool: &'static $runtime::Pool<Of<u8>> | $runtime::Pool<Of<u8>> => E0515 {
                    fn check(pool: T) -> Option<$runtime::Guard<'static, Of<u8>>> { pool.try_get().ok() }
                }
            }

            invariant! {
                a_pool: $runtime::Pool<Of<C>>,
                a_guard: $runtime::Guard<'static, Of<C>>,
                an_owned_guard: $runtime::OwnedGuard<Of<C>>,
            }
        }
    };
}

checks_for! { pool_tokio, async fn connect(&self) -> Result<T, ()> { Err(()) } }
checks_for! { pool_std, fn connect(&self) -> Result<T, ()> { Err(()) } }
