//! What the prompt says about the machine on which commands run, which may be a worker's.

use std::env::consts::{ARCH, OS};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::text::clip;

static SYSTEM: LazyLock<String> = LazyLock::new(|| {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    format!("{}, {ARCH}", clip(name.unwrap_or(OS).trim_matches(['"', '\'']), 60))
});

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Machine {
    /// Such as `Debian GNU/Linux 12 (bookworm), x86_64`.
    pub(crate) system: String,
    pub(crate) has_private_tmp: bool,
}

impl Machine {
    /// The first call blocks.
    pub(super) fn this(has_private_tmp: bool) -> Self {
        Self { system: SYSTEM.clone(), has_private_tmp }
    }
}
