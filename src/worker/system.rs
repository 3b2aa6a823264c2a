//! Safe wrappers over the few calls to the C library that a worker makes.
#![allow(unsafe_code)]

use std::io;

/// Ends the process at once. `exit` would run C++ destructors under threads that still compute.
pub(super) fn exit_now() -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(0) }
}

/// Sends all that is printed from now on, by any library, to standard error.
pub(super) fn redirect_stdout_to_stderr() -> io::Result<()> {
    // SAFETY: both descriptors are open for the life of the process, and no Rust value owns them.
    if unsafe { libc::dup2(2, 1) } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Makes standard input empty. On Windows, a DLL that looks at it as it loads would wait for as long as
/// another thread is reading from it.
pub(super) fn redirect_stdin_to_nothing() -> io::Result<()> {
    let nothing = if cfg!(windows) { c"NUL" } else { c"/dev/null" };
    // SAFETY: the name is a C string, and no Rust value owns either descriptor.
    let has_failed = unsafe {
        let descriptor = libc::open(nothing.as_ptr(), libc::O_RDONLY);
        descriptor < 0 || libc::dup2(descriptor, 0) < 0 || libc::close(descriptor) < 0
    };
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// An empty vector, which asks Linux for huge pages as an engine does for its weights.
pub(super) fn vec_in_huge_pages(capacity: usize) -> Vec<u64> {
    let memory = Vec::<u64>::with_capacity(capacity);
    #[cfg(target_os = "linux")]
    {
        const HUGE: usize = 2 << 20;
        let start = memory.as_ptr().cast_mut().map_addr(|address| address.next_multiple_of(HUGE));
        let length = (capacity * size_of::<u64>()).saturating_sub(HUGE);
        // SAFETY: the range is empty or within the allocation, and the advice changes none of its contents.
        unsafe { libc::madvise(start.cast(), length, libc::MADV_HUGEPAGE) };
    }
    memory
}
