//! An allocator that counts. Its counters are per thread, which keeps it out of the timings.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// Bytes in use, and the most that have been, both counted from the last reset.
    static USAGE: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

/// Starts counting from zero.
pub(crate) fn reset() {
    USAGE.set((0, 0));
}

/// The most by which this thread's heap has grown since the last reset.
pub(crate) fn peak() -> u64 {
    USAGE.get().1 as u64
}

fn record(change: isize) {
    let (used, peak) = USAGE.get();
    USAGE.set((used + change, peak.max(used + change)));
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(layout.size() as isize);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record(size as isize - layout.size() as isize);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record(-(layout.size() as isize));
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn the_peak_outlasts_what_was_freed() {
    reset();
    let mut buffer = std::hint::black_box(vec![0_u8; 1000]);
    buffer.reserve_exact(2000);
    drop(std::hint::black_box(buffer));
    drop(std::hint::black_box(vec![1_u8; 500]));
    assert_eq!(peak(), 3000);
}
