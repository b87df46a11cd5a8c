//! Lays the release executable out so that less of it is in memory. See docs/performance.md.

use std::env;
use std::path::Path;
use std::process::Command;

const TESTED_TARGET: &str = "x86_64-unknown-linux-gnu";

fn main() {
    println!("cargo::rerun-if-changed=packaging/hot.ld");
    if setting("PROFILE") == "release" && links_with_own_lld() {
        println!("cargo::rustc-link-arg-bins=-T{}/packaging/hot.ld", setting("CARGO_MANIFEST_DIR"));
    }
}

/// GNU ld does not finish the script in ten minutes, and mold cannot read it.
fn links_with_own_lld() -> bool {
    let Ok(answer) = Command::new(setting("RUSTC")).arg("--print=sysroot").output() else { return false };
    let sysroot = String::from_utf8_lossy(answer.stdout.trim_ascii());
    [setting("HOST"), setting("TARGET")] == [TESTED_TARGET; 2]
        && ["RUSTC_LINKER", "CARGO_ENCODED_RUSTFLAGS", "MOLD_PATH"].map(setting) == [""; 3]
        && Path::new(&format!("{sysroot}/lib/rustlib/{TESTED_TARGET}/bin/gcc-ld/ld.lld")).exists()
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
