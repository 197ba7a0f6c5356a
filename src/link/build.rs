//! The build script. It has the linker put the code that every engine runs in one place.
//!
//! Linux maps a program in pieces of 64 KiB and more. Starting up runs a twentieth of the code, but
//! some in nearly every piece, so without this an idle engine holds most of the file.

use std::env;
use std::io::Write;
use std::process::{Command, Stdio};

const SCRIPT: &str = "src/link/start.ld";

fn main() {
    println!("cargo::rerun-if-changed={SCRIPT}");
    let is = |name, value| env::var(name).is_ok_and(|it| it == value);
    if !is("PROFILE", "release") || !is("CARGO_CFG_TARGET_OS", "linux") {
        return;
    }
    // mold and gold cannot add to their own script. Packed relocations, which spare the loader
    // from reading over a megabyte, need glibc 2.36.
    let script = format!("-T{}/{SCRIPT}", env!("CARGO_MANIFEST_DIR"));
    for argument in [&script, "-Wl,-z,pack-relative-relocs"] {
        if works(argument) == Some(true) {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}

/// Whether an empty program links with `argument`, and then runs here.
fn works(argument: &str) -> Option<bool> {
    let probe = format!("{}/probe", env::var("OUT_DIR").ok()?);
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?)
        .args(["-", "-o", &probe, "--target", &env::var("TARGET").ok()?])
        .arg(format!("-Clink-arg={argument}"))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(flags.split_terminator('\x1f'))
        .stdin(Stdio::piped())
        .spawn()
        .ok()?;
    rustc.stdin.take()?.write_all(b"fn main() {}").ok()?;
    Some(rustc.wait().ok()?.success() && Command::new(probe).status().ok()?.success())
}
