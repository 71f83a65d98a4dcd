//! Panics in users' code, which embassy's targets do not unwind from.

use crate::prelude::*;

test_on!(hosted:
    a_panic_in_run_closes_the_connection,
    a_panic_on_a_thread_that_holds_a_connection_closes_it,
    a_panic_in_connect_fails_its_caller,
    a_panic_in_any_other_manager_method_closes_the_connection,
    a_panic_in_the_event_hook_harms_nothing,
);

fn a_panic_in_run_closes_the_connection(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    rig.ask(0, Ask::Run(Work::Panic)).failure();
    assert_eq!((rig.borrow().id, rig.server.calls(Call::Close)), (2, 1));
}

fn a_panic_on_a_thread_that_holds_a_connection_closes_it(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    let held = rig.borrow();
    let holder = std::thread::spawn(move || {
        let _held = held;
        std::panic::resume_unwind(Box::new(()))
    });
    holder.join().unwrap_err();
    assert_eq!(rig.borrow().id, 2);
}

fn a_panic_in_connect_fails_its_caller(runtime: Runtime) {
    let rig = runtime.rig(sized(1));
    rig.server.make(Call::Connect, Behaviour::Panic);
    assert_eq!(rig.get().error_kind(), ErrorKind::ConnectPanicked);
}

fn a_panic_in_any_other_manager_method_closes_the_connection(runtime: Runtime) {
    for call in [Call::Check, Call::Reset, Call::Close, Call::IsBroken, Call::NeedsReset] {
        let rig = runtime.rig(Settings { check: Check::Always, ..sized(1) });
        let mut held = rig.borrow();
        held.in_transaction = true;
        rig.server.make(call, Behaviour::Panic);
        rig.act(|_| if call == Call::Close { held.discard() } else { drop(held) });
        let next = rig.borrow();
        assert_eq!((next.id, rig.server.open()), (2, vec![2]), "{call:?}");
    }
}

fn a_panic_in_the_event_hook_harms_nothing(runtime: Runtime) {
    let rig = runtime.observed_rig(sized(1));
    rig.server.make(Call::Hook, Behaviour::Panic);
    rig.fill(1);
    rig.act(|pool| pool.clear_with(Clear::default()));
    assert_eq!(rig.borrow().id, 2);
}
