twins! {
    a_pool_is_send_for_send_connections: NotSync | NotSend => E0277 { send::<pool_embassy::Pool<Of<T>, 1, 1>>() }
    a_pool_is_sync_for_send_connections: NotSync | NotSend => E0277 { sync::<pool_embassy::Pool<Of<T>, 1, 1>>() }
    a_pool_is_sync_for_send_errors: NotSync | std::rc::Rc<u8> => E0277 { sync::<pool_embassy::Pool<Of<u8, T>, 1, 1>>() }
    a_pool_is_sync_for_a_sync_manager: u8 | NotSync => E0277 { sync::<pool_embassy::Pool<Of<u8, (), T>, 1, 1>>() }
    a_guard_is_send_for_send_connections: NotSync | NotSend => E0277 { send::<pool_embassy::Guard<Of<T>, 1, 1>>() }
    a_guard_is_send_for_a_sync_manager: u8 | NotSync => E0277 { send::<pool_embassy::Guard<Of<u8, (), T>, 1, 1>>() }
    a_guard_is_sync_for_sync_connections: u8 | NotSync => E0277 { sync::<pool_embassy::Guard<Of<T>, 1, 1>>() }
    a_guard_does_not_outlive_its_pool:
        &'static pool_embassy::Pool<Of<u8>, 1, 1> | pool_embassy::Pool<Of<u8>, 1, 1> => E0515 {
        fn check(pool: T) -> Option<pool_embassy::Guard<'static, Of<u8>, 1, 1>> { pool.try_get().ok() }
    }
}

invariant! {
    a_pool: pool_embassy::Pool<Of<C>, 1, 1>,
    a_guard: pool_embassy::Guard<'static, Of<C>, 1, 1>,
}
