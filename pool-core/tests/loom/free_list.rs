//! Slot words, the bitmap and its summary. Under loom a word has two bits, so the third slot is
//! behind the summary.

use crate::explore::{models, race, race3};
use crate::raw_rig::{Caller, RawPlace, audit, finish, serve_all, take, try_borrow};

models! {
    two_borrowers_take_turns: exhaustive,
    a_stalled_checkout_shares_no_slot: 4,
    return_against_a_search: exhaustive,
    return_against_two_searches: 3,
    return_against_an_arrival: exhaustive,
    unlisted_return_against_an_arrival: exhaustive,
    return_against_a_search_and_an_arrival: 2,
    return_against_clearing_the_summary: exhaustive,
    summarised_return_against_an_arrival: exhaustive,
    summarised_return_against_a_search_and_an_arrival: 2,
    counts_stay_within_the_capacity: exhaustive,
}

fn two_borrowers_take_turns<P: RawPlace>() {
    let pool = P::pool::<1, 1>();
    let (a, b) = race(|| try_borrow(pool), || try_borrow(pool));
    assert!(a + b > 0);
    audit(pool, a + b);
}

/// The schedule that breaks a linked stack: its head is taken and put back during a checkout.
fn a_stalled_checkout_shares_no_slot<P: RawPlace>() {
    let pool = P::pool::<2, 1>();
    let take_two_and_return_one = || {
        let (first, second) = (pool.try_get(), pool.try_get());
        (first.map(finish).is_some(), second)
    };
    let (stalled, (has_returned, kept)) = race(|| pool.try_get(), take_two_and_return_one);
    let held: Vec<_> = [stalled, kept].into_iter().flatten().collect();
    assert_eq!(pool.idle() + held.len(), 2);
    audit(pool, u32::from(has_returned) + held.into_iter().map(finish).count() as u32);
}

fn return_against_a_search<P: RawPlace>() {
    let pool = P::pool::<1, 1>();
    let [loan] = take(pool);
    let ((), loans) = race(|| finish(loan), || try_borrow(pool));
    audit(pool, 1 + loans);
}

fn return_against_two_searches<P: RawPlace>() {
    let pool = P::pool::<1, 1>();
    let [loan] = take(pool);
    let ((), a, b) = race3(|| finish(loan), || try_borrow(pool), || try_borrow(pool));
    audit(pool, 1 + a + b);
}

fn return_against_an_arrival<P: RawPlace>() {
    let pool = P::pool::<1, 1>();
    let [loan] = take(pool);
    let ((), caller) = race(|| finish(loan), || Caller::arrive(pool));
    serve_all([caller]);
    audit(pool, 2);
}

fn unlisted_return_against_an_arrival<P: RawPlace>() {
    let pool = P::pool::<1, 1>();
    let [loan] = take(pool);
    assert!(pool.try_get().is_none());
    let ((), caller) = race(|| finish(loan), || Caller::arrive(pool));
    serve_all([caller]);
    audit(pool, 2);
}

fn return_against_a_search_and_an_arrival<P: RawPlace>() {
    let pool = P::pool::<1, 1>();
    let [loan] = take(pool);
    let ((), loans, caller) = race3(|| finish(loan), || try_borrow(pool), || Caller::arrive(pool));
    serve_all([caller]);
    audit(pool, 2 + loans);
}

fn return_against_clearing_the_summary<P: RawPlace>() {
    let pool = P::pool::<3, 1>();
    let [first, second, third] = take(pool);
    let ((), loans) = race(|| finish(third), || try_borrow(pool));
    drop((first, second));
    audit(pool, 1 + loans);
}

fn summarised_return_against_an_arrival<P: RawPlace>() {
    let pool = P::pool::<3, 1>();
    let [first, second, third] = take(pool);
    assert!(pool.try_get().is_none());
    let ((), caller) = race(|| finish(third), || Caller::arrive(pool));
    serve_all([caller]);
    drop((first, second));
    audit(pool, 2);
}

fn summarised_return_against_a_search_and_an_arrival<P: RawPlace>() {
    let pool = P::pool::<3, 1>();
    let [first, second, third] = take(pool);
    let ((), loans, caller) = race3(|| finish(third), || try_borrow(pool), || Caller::arrive(pool));
    serve_all([caller]);
    drop((first, second));
    audit(pool, 2 + loans);
}

fn counts_stay_within_the_capacity<P: RawPlace>() {
    let pool = P::pool::<2, 1>();
    let [loan] = take(pool);
    let return_and_borrow = || {
        finish(loan);
        try_borrow(pool)
    };
    let (loans, idle) = race(return_and_borrow, || pool.idle());
    assert!((1..=2).contains(&idle), "the second value was idle throughout");
    audit(pool, 1 + loans);
}
