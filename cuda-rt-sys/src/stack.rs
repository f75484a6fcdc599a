//! Runs a compiler, which recurses once for each level of nesting, on a stack that is large enough.

use std::io;

/// Runs `work` on a stack of `bytes`. Only the pages that it touches cost memory.
///
/// `name` is that of the thread, where there is one.
#[cfg(not(all(windows, target_arch = "x86_64")))]
pub fn on_large_stack<R: Send>(
    name: &str,
    bytes: usize,
    work: impl FnOnce() -> R + Send,
) -> io::Result<R> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name(name.into()).stack_size(bytes);
        let thread = builder.spawn_scoped(scope, work)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Runs `work` on a stack of `bytes`. Only the pages that it touches cost memory.
///
/// It stays on this thread, since Windows starts no other while a thread-local's destructor runs.
#[cfg(all(windows, target_arch = "x86_64"))]
pub fn on_large_stack<R: Send>(
    _name: &str,
    bytes: usize,
    work: impl FnOnce() -> R + Send,
) -> io::Result<R> {
    Ok(corosensei::on_stack(corosensei::stack::DefaultStack::new(bytes)?, work))
}
