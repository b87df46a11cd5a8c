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

/// Makes a large block go back to the system as soon as it is freed. glibc would raise its threshold to the
/// largest block so far, and each thread would then keep tens of megabytes that no other can use.
#[allow(unsafe_code)]
pub fn release_large_blocks_at_once() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only sets two of the allocator's parameters, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 20);
    }
}
