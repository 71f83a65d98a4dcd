twins! {
    a_static_pool_is_send_for_send_values: NotSync | NotSend => E0277 { send::<StaticPool<T, 1, 1>>() }
    a_static_pool_is_sync_for_send_values: NotSync | NotSend => E0277 { sync::<StaticPool<T, 1, 1>>() }
    a_heap_pool_is_send_for_send_values: NotSync | NotSend => E0277 { send::<HeapPool<T>>() }
    a_heap_pool_is_sync_for_send_values: NotSync | NotSend => E0277 { sync::<HeapPool<T>>() }
    a_guard_is_send_for_send_values: NotSync | NotSend => E0277 { send::<RawGuard<T, Heap>>() }
    a_guard_is_sync_for_sync_values: u8 | NotSync => E0277 { sync::<RawGuard<T, Heap>>() }
    a_wait_is_send_for_send_values: NotSync | NotSend => E0277 {
        fn check(pool: &HeapPool<T>) { send_value(pool.get()) }
    }
    a_guard_does_not_outlive_its_pool: &'static HeapPool<u8> | HeapPool<u8> => E0515 {
        fn check(pool: T) -> Option<RawGuard<'static, u8, Heap>> { pool.try_get() }
    }
    a_heap_pool_drops_its_values_before_what_they_borrow: &'static u8 | Box<u8> => E0597 {
        fn check(source: T) {
            let _pool: HeapPool<&u8>;
            let source = source;
            _pool = [&*source].into_iter().collect();
        }
    }
    the_variance_checks_can_tell: Of<General> | std::cell::Cell<General> => E0308 {
        trait Widen { type Wider; }
        impl Widen for Of<General> { type Wider = Of<Specific>; }
        impl Widen for std::cell::Cell<General> { type Wider = std::cell::Cell<Specific>; }
        fn convert(subject: T) -> <T as Widen>::Wider { subject }
    }
}

invariant! {
    a_static_pool: StaticPool<C, 1, 1>,
    a_heap_pool: HeapPool<C>,
    a_guard: RawGuard<'static, C, Heap>,
}
