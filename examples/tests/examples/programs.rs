//! The example programs that need no server.

use std::process::Command;

use pool_tests::servers::output_of;

#[test]
fn the_sqlite_example_loses_no_money_to_transfers_that_fail_half_way() {
    let output = output_of(&mut Command::new(env!("CARGO_BIN_EXE_sqlite")));
    let (refused, rest) = output.split_once(' ').unwrap();
    assert!((1..800).contains(&refused.parse().unwrap()), "{output}");
    assert_eq!(rest, "of 800 transfers were refused, and the bank holds 400");
}

#[test]
fn the_buffer_example_gets_every_buffer_back() {
    let output = output_of(&mut Command::new(env!("CARGO_BIN_EXE_buffers")));
    assert_eq!(output, "64 tasks counted 6400000 lines, and 4 of 4 buffers are back");
}
