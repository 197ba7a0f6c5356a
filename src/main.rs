//! The `flowfile` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Freed memory goes back to the system after four times this many milliseconds. At mimalloc's own
/// 1,000, a flow whose queues fill and empty holds a third more. Less than this slows it.
const PURGE_DELAY: std::ffi::c_long = 50;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY);
    flowfile::cli::main(&flowfile::processors::registry())
}
