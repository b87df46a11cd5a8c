//! tree-sitter's work is linear too. It allocates through C, so this test has a process to itself.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use operator_guard::{Guard, Scope};

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut c_void;
    safe fn calloc(count: usize, size: usize) -> *mut c_void;
    fn realloc(old: *mut c_void, size: usize) -> *mut c_void;
    fn free(old: *mut c_void);
}

extern "C" fn counted_malloc(size: usize) -> *mut c_void {
    ALLOCATED.fetch_add(size, Ordering::Relaxed);
    malloc(size)
}

extern "C" fn counted_calloc(count: usize, size: usize) -> *mut c_void {
    ALLOCATED.fetch_add(count * size, Ordering::Relaxed);
    calloc(count, size)
}

#[test]
fn parsing_grows_in_step_with_length_even_when_it_fails() {
    let allocator = tree_sitter::Allocator { malloc: counted_malloc, calloc: counted_calloc, realloc, free };
    // SAFETY: these are the C library's own functions, and nothing has been parsed yet.
    unsafe { tree_sitter::set_allocator(Some(allocator)) };
    for unit in ["a|", "a|&", "a&&", "a||", "a;", "a&", "(a)>b|", "a|b&&", "{ a;}|", "if a;then b;fi|"] {
        for end in ["a", "", "|", "a;fi"] {
            let work = |count| {
                Guard::default().judge_command(
                    &Scope::new(Path::new("/ws")),
                    &(unit.repeat(count) + end),
                    &[],
                );
                ALLOCATED.swap(0, Ordering::Relaxed)
            };
            let (short, long) = (work(32), work(256));
            assert!(long < 10 * short, "{unit:?} then {end:?}: {short} bytes, then {long}");
        }
    }
}
