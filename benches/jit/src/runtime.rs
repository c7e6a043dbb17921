//! The helpers that compiled code calls, for reference-counted objects.
//!
//! A reference points at an object's shape, which is followed by its fields. Its [`Header`] lies
//! before that, where compiled code never looks. A shape is an array of words: a length, then the
//! offset of each reference in the object.

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::cell::Cell;
use std::ptr::null_mut;

pub(crate) const ALLOCATE: &str = "runtime.allocate";
pub(crate) const RETAIN: &str = "runtime.retain";
pub(crate) const RELEASE: &str = "runtime.release";

type Object = *mut *const usize;

struct Header {
    count: usize,
    layout: Layout,
    /// Links dead objects, so that freeing a long list needs no recursion.
    next_dead: Object,
}

thread_local!(static LIVE: Cell<usize> = const { Cell::new(0) });

/// How many objects this thread's programs have allocated and not freed.
pub fn live_objects() -> usize {
    LIVE.get()
}

pub(crate) fn symbols() -> [(&'static str, *const u8); 3] {
    [(ALLOCATE, allocate as _), (RETAIN, retain as _), (RELEASE, release as _)]
}

fn header(object: Object) -> *mut Header {
    object.cast::<Header>().wrapping_sub(1)
}

/// Returns `size` bytes with a count of one. The caller fills them in.
extern "C" fn allocate(size: usize) -> Object {
    let layout = Layout::from_size_align(size_of::<Header>() + size, align_of::<Header>());
    let layout = layout.expect("types are limited in size");
    LIVE.set(LIVE.get() + 1);
    // SAFETY: the layout starts with room for a header.
    unsafe {
        let header = alloc(layout).cast::<Header>();
        if header.is_null() {
            handle_alloc_error(layout);
        }
        header.write(Header { count: 1, layout, next_dead: null_mut() });
        header.add(1).cast()
    }
}

/// # Safety
/// `object` is null or live.
unsafe extern "C" fn retain(object: Object) {
    if !object.is_null() {
        unsafe { (*header(object)).count += 1 };
    }
}

/// # Safety
/// `object` is null, or filled in and with a count that the caller owns.
unsafe extern "C" fn release(object: Object) {
    unsafe {
        let mut dead = count_down(object, null_mut());
        while !dead.is_null() {
            let (object, shape) = (dead, *dead);
            dead = (*header(object)).next_dead;
            for &offset in std::slice::from_raw_parts(shape.add(1), *shape) {
                dead = count_down(object.byte_add(offset).cast::<Object>().read(), dead);
            }
            dealloc(header(object).cast(), (*header(object)).layout);
            LIVE.set(LIVE.get() - 1);
        }
    }
}

/// Gives up one count, and returns the list `dead`, with `object` in front if that was its last.
unsafe fn count_down(object: Object, dead: Object) -> Object {
    if object.is_null() {
        return dead;
    }
    let header = unsafe { &mut *header(object) };
    header.count -= 1;
    if header.count > 0 {
        return dead;
    }
    header.next_dead = dead;
    object
}
