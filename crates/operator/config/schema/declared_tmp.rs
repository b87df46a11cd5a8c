//! `OPERATOR_PRIVATE_TMP`, with which a unit or an image says that no other program shares this one's `/tmp`.

use std::path::{Path, PathBuf};

use super::Resolver;
use super::settings::Settings;
use crate::config::load::places::real;

const VARIABLE: &str = "OPERATOR_PRIVATE_TMP";

impl Resolver<'_> {
    /// Whether `/tmp` may be given to commands, or else why not.
    pub(super) fn declared_tmp(
        &mut self,
        settings: &Settings,
        protected: &[(&str, PathBuf)],
    ) -> Result<(), String> {
        match std::env::var(VARIABLE).unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => {}
            "" | "0" | "false" | "no" | "off" => {
                return Err(format!("{VARIABLE} does not declare /tmp private"));
            }
            _ => self.report.error_at(VARIABLE, "expected true or false"),
        }
        let profiles = settings.sandbox.profiles_dir.iter().map(|folder| ("sandbox.profiles_dir", folder));
        let others = profiles.chain([("worker.root", &settings.worker.root)]);
        let others = others.map(|(what, folder)| (what, self.base.path(folder)));
        let tmp = real(Path::new("/tmp"));
        match protected.iter().cloned().chain(others).find(|(_, path)| super::policy::contains(&tmp, path)) {
            Some((what, path)) => Err(format!("/tmp holds {what} {}", path.display())),
            None => Ok(()),
        }
    }
}
