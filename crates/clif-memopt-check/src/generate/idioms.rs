//! The table of idioms.

use super::body::Body;
use super::dice::Dice;
use super::plan::Plan;
use super::{accesses, calls, control, copies, described, habits, hot_paths, pointers, runtimes};

pub(super) type Idiom = fn(&mut Body);

/// Those that contain no others.
pub(super) const SIMPLEST: [Idiom; 5] =
    [accesses::load, accesses::load, accesses::store, accesses::store, calls::plain];

/// Those that make up a whole function. Only the first two may never end.
pub(super) const LEAVES: [Idiom; 12] = [
    control::poll,
    control::endless_loop,
    control::conditional_trap,
    accesses::load,
    accesses::store,
    accesses::readonly,
    accesses::readonly,
    calls::plain,
    pointers::escape,
    hot_paths::slow_path,
    hot_paths::slow_path,
    hot_paths::pure_loop,
];

/// Each idiom with its weight.
const EVERYWHERE: &[(Idiom, usize)] = &[
    (accesses::store_back, 1),
    (accesses::store_if_different, 1),
    (accesses::overwrite, 2),
    (accesses::store_then_load, 2),
    (accesses::update, 2),
    (accesses::extend_repeatedly, 1),
    (accesses::update_flags, 1),
    (accesses::constant_run, 2),
    (accesses::assemble_bytes, 2),
    (accesses::scatter_bytes, 2),
    (accesses::atomic, 1),
    (accesses::readonly, 1),
    (calls::plain, 3),
    (calls::defined, 5),
    (calls::result_through_temporary, 3),
    (calls::argument_through_temporary, 2),
    (calls::around_calls, 2),
    (calls::across_unmapping, 1),
    (calls::try_call, 2),
    (runtimes::safepoint, 2),
    (control::diamond, 3),
    (control::same_access_in_arms, 3),
    (control::choice_of_values, 2),
    (control::switch, 1),
    (control::cold_path, 2),
    (control::needed_in_one_arm, 2),
    (control::counted_loop, 3),
    (control::accumulating_loop, 4),
    (control::state_loop, 2),
    (control::irreducible_loop, 1),
    (super::maze::maze, 5),
    (control::early_exit, 2),
    (control::conditional_trap, 2),
    (control::tag_test, 2),
    (copies::copy, 3),
    (copies::fill, 2),
    (copies::chain, 3),
    (copies::fill_then_copy, 2),
    (copies::variable_lengths, 1),
    (copies::copy_then_patch, 2),
    (copies::move_between_slots, 2),
    (copies::partly_written, 1),
    (copies::temporary, 2),
    (copies::allocation, 2),
    (pointers::selected, 2),
    (pointers::merged, 2),
    (pointers::kept_in_slot, 2),
    (pointers::indexed, 2),
    (pointers::distance_as_index, 1),
    (pointers::checked, 2),
    (pointers::walk, 1),
    (pointers::linear_memory, 2),
    (pointers::escape, 1),
    (pointers::compare, 1),
    (pointers::swapped, 1),
    (habits::narrow_argument, 1),
    (habits::movable_load_behind_test, 1),
    (habits::wiped_key, 1),
    (habits::scanned_root, 1),
    (habits::relative_pointer, 1),
    (habits::alignment_by_layout, 1),
    (hot_paths::shown_on_failure, 2),
    (hot_paths::slots_in_arms, 1),
    (hot_paths::invariant_after_exit, 1),
    (hot_paths::checked_index, 2),
    (hot_paths::element_of_copy, 1),
    (hot_paths::state_by_value, 1),
    (hot_paths::shared_cleanup, 1),
    (hot_paths::across_ifs, 1),
];

/// Those that need more of the world than the native runtime has.
const INTERPRETED: &[(Idiom, usize)] = &[
    (runtimes::string_function, 1),
    (runtimes::counting, 3),
    (runtimes::inline_count, 1),
    (described::described_at_site, 2),
    (described::clone_and_drop, 2),
    (described::scoped_slots, 2),
    (runtimes::comparison, 2),
    (hot_paths::globals, 1),
    (runtimes::debugged, 1),
    (control::endless_loop, 1),
    (control::overwrite_past_spin, 1),
    (control::poll, 2),
    (habits::long_jump, 1),
    (habits::failed_allocation, 1),
    (copies::constant_data, 1),
];

/// The idioms of one function. Few kinds at a time meet each other more often than all at once.
pub(super) fn repertoire(dice: &mut Dice, plan: &Plan) -> Vec<Idiom> {
    let interpreted = if plan.native { &[] } else { INTERPRETED };
    let share = dice.pick(&[8, 15, 30, 100]);
    let chosen = EVERYWHERE.iter().chain(interpreted).filter(|_| dice.percent(share));
    let mut idioms: Vec<_> =
        chosen.flat_map(|&(idiom, weight)| std::iter::repeat_n(idiom, weight)).collect();
    let mut always: Vec<Idiom> = vec![accesses::load, accesses::store];
    if plan.defined.len() > 1 {
        always.extend([calls::defined, calls::around_calls]);
    }
    idioms.extend(always.repeat(1 + idioms.len() / 6));
    idioms
}
