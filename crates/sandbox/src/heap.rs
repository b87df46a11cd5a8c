//! The daemon's one need of `unsafe` that is not about commands.

/// Hands freed memory back to the system. glibc would keep that of the largest burst for good.
#[allow(unsafe_code)]
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes the allocator's own locks and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
