//! Times this pool against others, in the same run.

pub mod load;
pub mod noop;
pub mod race;
pub mod rows;
