//! The arguments for macOS's `sandbox-exec`. Paths travel as parameters, never inside the profile's text.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::THROUGH_SHELL;
use crate::plan::Plan;
use crate::system::DEVICES;

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.usrstack64" "kern.version" "vm.loadavg"))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"#;

const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration"
  "com.apple.SystemConfiguration.configd" "com.apple.networkd" "com.apple.ocspd" "com.apple.trustd.agent"))
"#;

pub(super) fn words(plan: &Plan) -> Vec<OsString> {
    // Of two rules that match, the later one decides.
    let mut profile = match &plan.seatbelt {
        Some((custom, true)) => format!("{custom}\n"),
        Some((custom, false)) => format!("{custom}\n(deny file-write*)\n"),
        None if plan.network => format!("{BASE}{NETWORK}"),
        None => BASE.into(),
    };
    if !plan.network {
        profile += "(deny network*)\n";
    }
    let mut words = vec!["/usr/bin/sandbox-exec".into(), parameter("_RW1", &plan.workspace)];
    let devices: Vec<_> = DEVICES.iter().chain(&["/dev/fd"]).map(PathBuf::from).collect();
    let grants = [
        ("file-read* file-map-executable", &plan.system),
        ("file-read* file-map-executable", &plan.read),
        ("file-read* file-write-data", &devices),
        ("file-read* file-map-executable file-write*", &plan.write),
    ];
    for (operations, paths) in grants {
        for path in paths {
            let name = format!("_PATH{}", words.len());
            profile += &format!("(allow {operations} (subpath (param \"{name}\")))\n");
            words.push(parameter(&name, path));
        }
    }
    words.extend(["-p", &profile, "--"].into_iter().chain(THROUGH_SHELL).map(OsString::from));
    words.extend(plan.words.iter().map(OsString::from));
    words
}

/// Seatbelt compares real paths, and `/tmp`, `/var` and `/etc` are symlinks on macOS.
fn parameter(name: &str, path: &Path) -> OsString {
    let mut word = OsString::from(format!("-D{name}="));
    word.push(path.canonicalize().as_deref().unwrap_or(path));
    word
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Command, Profile};

    /// The arguments, and the profile among them.
    fn arguments(profile: &Profile) -> (Vec<String>, String) {
        let command = Command::program(vec!["ls".into(), "-l".into()], Path::new("/no \")where"), profile);
        let plan = command.working_dir(Path::new("/")).into_plan().unwrap();
        let words: Vec<String> = words(&plan).into_iter().map(|word| word.into_string().unwrap()).collect();
        let text = words[words.iter().position(|word| word == "-p").unwrap() + 1].clone();
        (words, text)
    }

    #[test]
    fn built_in_profiles_grant_what_they_say() {
        for (name, writes, network) in [
            ("readonly", false, false),
            ("workspace-write-no-network", true, false),
            ("workspace-write", true, true),
        ] {
            let (words, text) = arguments(&Profile::load(name, None).unwrap());
            assert!(text.starts_with("(version 1)\n(deny default)\n"));
            assert_eq!(text.contains("file-write*"), writes, "{name}");
            assert_eq!(text.contains("(allow network-outbound"), network, "{name}");
            assert_eq!(text.matches('(').count(), text.matches(')').count());
            assert!(!text.contains("where"));
            assert_eq!(words[..2], ["/usr/bin/sandbox-exec", "-D_RW1=/no \")where"]);
            assert!(words.iter().any(|word| word.starts_with("-D_PATH") && word.ends_with("where")));
            assert_eq!(words[words.len() - 2..], ["ls", "-l"]);
        }
    }

    #[test]
    fn a_custom_profile_is_used_as_written_and_can_be_tightened() {
        let mut profile = Profile::of_workspace("custom", true, true);
        profile.seatbelt = Some("(version 1) ; mine".into());
        let (_, text) = arguments(&profile);
        assert!(
            text.starts_with("(version 1) ; mine\n")
                && !text.contains("deny")
                && !text.contains("file-write*")
        );
        let (_, text) = arguments(&profile.without_network().without_writes());
        assert!(text.contains("\n(deny file-write*)\n(deny network*)\n"));
    }
}
