//! Keeps what stock Cranelift happens to do, where frontends have come to rely on it.
//!
//! | File | What stock does | Who relies on it |
//! |---|---|---|
//! | `movable_loads` | Leaves a `can_move` load below the load or call that gives its address | A frontend that puts one behind a null test |
//! | `narrow_values` | Clears the upper bits in a narrow load | A frontend that omits `uext` |
//! | `slots` | Lays slots end to end | A frontend that aligns slots by their size |
//!
//! The first two look at the input before any pass has changed it. The stores that a collector may
//! scan are kept by `Unit::pin_roots`.

pub(crate) mod movable_loads;
pub(crate) mod narrow_values;
pub(crate) mod slots;
