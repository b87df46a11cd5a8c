//! Lays the release executable out so that less of it is in memory. See docs/maintaining.md.

use std::env;
use std::path::Path;
use std::process::Command;

const TESTED_TARGET: &str = "x86_64-unknown-linux-gnu";
/// The flags of `.cargo/config.toml`. Others could choose another linker.
const TESTED_FLAGS: &str = "-Csymbol-mangling-version=v0";
const FIRST_GLIBC_WITH_PACKED_RELOCATIONS: [u32; 2] = [2, 36];

fn main() {
    println!("cargo::rerun-if-changed=packaging/hot.ld");
    println!("cargo::rerun-if-env-changed=OLDEST_GLIBC");
    if setting("PROFILE") != "release" || !links_with_own_lld() {
        return;
    }
    println!("cargo::rustc-link-arg-bins=-T{}/packaging/hot.ld", setting("CARGO_MANIFEST_DIR"));
    if oldest_glibc().as_slice() >= FIRST_GLIBC_WITH_PACKED_RELOCATIONS.as_slice() {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// GNU ld does not finish the script in ten minutes, and mold cannot read it.
fn links_with_own_lld() -> bool {
    let sysroot = output(&setting("RUSTC"), "--print=sysroot");
    [setting("HOST"), setting("TARGET")] == [TESTED_TARGET; 2]
        && ["RUSTC_LINKER", "MOLD_PATH"].map(setting) == [""; 2]
        && setting("CARGO_ENCODED_RUSTFLAGS") == TESTED_FLAGS
        && Path::new(&format!("{sysroot}/lib/rustlib/{TESTED_TARGET}/bin/gcc-ld/ld.lld")).exists()
}

/// The version that the executable has to run on, by default this machine's. It is empty for another C library.
fn oldest_glibc() -> Vec<u32> {
    let version = env::var("OLDEST_GLIBC").unwrap_or_else(|_| output("getconf", "GNU_LIBC_VERSION"));
    version.split([' ', '.']).filter_map(|part| part.parse().ok()).collect()
}

fn output(program: &str, argument: &str) -> String {
    let printed =
        Command::new(program).arg(argument).output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(printed.trim_ascii()).into_owned()
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
