//! Profiles: what a command may read, write and reach.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::AllowedHosts;

const WORKSPACE: &str = "{workspace}";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Name, writes to the workspace, network.
const BUILT_IN: [(&str, bool, bool); 3] = [
    ("readonly", false, false),
    ("workspace-write-no-network", true, false),
    ("workspace-write", true, true),
];
const EXTENSIONS: &[&str] = if cfg!(target_os = "macos") { &["sb", "json"] } else { &["json"] };

/// What a command may do besides running the system's programs and using its own `TMPDIR`.
#[derive(Clone, Debug)]
pub struct Profile {
    name: String,
    grants: Grants,
    /// The text of a `.sb` file, which stands in for the generated Seatbelt rules.
    pub(crate) seatbelt: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Grants {
    read: Vec<String>,
    write: Vec<String>,
    network: Network,
    #[serde(rename = "_comment")]
    _comment: IgnoredAny,
    #[serde(rename = "$schema")]
    _schema: IgnoredAny,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "serde_json::Value")]
enum Network {
    #[default]
    None,
    Only(AllowedHosts),
    All,
}

impl TryFrom<serde_json::Value> for Network {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Network, String> {
        if let Some(is_on) = value.as_bool() {
            return Ok(if is_on { Network::All } else { Network::None });
        }
        let entries: Vec<String> =
            serde_json::from_value(value).or(Err("network must be true, false or a list of hosts"))?;
        AllowedHosts::parse(&entries).map(Network::Only)
    }
}

impl Profile {
    /// A built-in profile, or else `NAME.json` (on macOS also `NAME.sb`) in `profiles_dir`.
    pub fn load(name: &str, profiles_dir: Option<&Path>) -> Result<Profile, String> {
        if let Some(&(_, writes, network)) = BUILT_IN.iter().find(|profile| profile.0 == name) {
            return Ok(Profile::of_workspace(name, writes, network));
        }
        let custom = profiles_dir.map_or(Ok(Vec::new()), custom_files)?;
        if let Some((_, file)) = custom.iter().find(|(stem, _)| stem == name) {
            return Profile::from_file(name, file)
                .map_err(|reason| format!("the profile {} is broken: {reason}", file.display()));
        }
        if let Some(file) = profiles_dir.map(|folder| folder.join(format!("{name}.sb")))
            && file.is_file()
        {
            return Err(format!(
                "{} is a Seatbelt profile, which works only on macOS; write {name}.json with read, write and network",
                file.display()
            ));
        }
        let built_in = BUILT_IN.iter().map(|profile| profile.0);
        let names: Vec<&str> = built_in.chain(custom.iter().map(|(stem, _)| stem.as_str())).collect();
        Err(format!("unknown profile {name:?}; expected one of {}", names.join(", ")))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it has any network, which [`Profile::allowed_hosts`] may limit.
    pub fn network(&self) -> bool {
        !matches!(self.grants.network, Network::None)
    }

    pub fn allowed_hosts(&self) -> Option<&AllowedHosts> {
        if let Network::Only(hosts) = &self.grants.network { Some(hosts) } else { None }
    }

    /// Keeps of its network only what `hosts` allows too.
    pub fn limited_to(mut self, hosts: &AllowedHosts) -> Profile {
        self.grants.network = match self.grants.network {
            Network::None => Network::None,
            Network::Only(own) => Network::Only(own.and(hosts)),
            Network::All => Network::Only(hosts.clone()),
        };
        self
    }

    /// Whether the whole workspace is writable.
    pub fn writes_workspace(&self) -> bool {
        self.grants.write.iter().any(|entry| entry.trim_end_matches('/') == WORKSPACE)
    }

    pub fn without_network(mut self) -> Profile {
        self.grants.network = Network::None;
        self
    }

    /// What was writable stays readable.
    pub fn without_writes(mut self) -> Profile {
        self.grants.read.append(&mut self.grants.write);
        self
    }

    pub(crate) fn of_workspace(name: &str, writes: bool, network: bool) -> Profile {
        let network = if network { Network::All } else { Network::None };
        let grants = Grants { read: Vec::new(), write: vec![WORKSPACE.into()], network, ..Grants::default() };
        let profile = Profile { name: name.into(), grants, seatbelt: None };
        if writes { profile } else { profile.without_writes() }
    }

    pub(crate) fn readable(&self, workspace: &Path, allowed: &[PathBuf]) -> Vec<PathBuf> {
        expand(&self.grants.read, workspace, allowed)
    }

    pub(crate) fn writable(&self, workspace: &Path, allowed: &[PathBuf]) -> Vec<PathBuf> {
        expand(&self.grants.write, workspace, allowed)
    }

    fn from_file(name: &str, file: &Path) -> Result<Profile, String> {
        let text = read_small(file).map_err(|error| error.to_string())?;
        if file.extension().is_some_and(|extension| extension == "sb") {
            return Ok(Profile { seatbelt: Some(text), ..Profile::of_workspace(name, true, true) });
        }
        let grants = parse(&text)?;
        match grants.read.iter().chain(&grants.write).find(|entry| !is_valid(entry)) {
            Some(entry) => {
                Err(format!("{entry:?} must start with / or {WORKSPACE}/ and hold no .. or other {{}}"))
            }
            None => Ok(Profile { name: name.into(), grants, seatbelt: None }),
        }
    }
}

/// Takes the same JSON as the config file does: with comments and trailing commas, and no other extension.
fn parse(text: &str) -> Result<Grants, String> {
    let options = jsonc_parser::ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_extended_string_escapes: false,
        ..Default::default()
    };
    // serde would also fill a struct from a list, by position.
    let parsed = jsonc_parser::parse_to_value(text, &options).map_err(|error| error.to_string())?;
    if !matches!(parsed, Some(jsonc_parser::JsonValue::Object(_))) {
        return Err("expected a JSON object with read, write and network".into());
    }
    jsonc_parser::parse_to_serde_value(text, &options).map_err(|error| error.to_string())
}

fn is_valid(entry: &str) -> bool {
    let rest = entry.strip_prefix(WORKSPACE).unwrap_or(entry);
    (entry == WORKSPACE || rest.starts_with('/'))
        && !rest.contains(['{', '\0'])
        && rest.split('/').all(|part| part != "..")
}

/// An entry for the whole workspace covers the allowed paths too.
fn expand(entries: &[String], workspace: &Path, allowed: &[PathBuf]) -> Vec<PathBuf> {
    let paths = |entry: &String| match entry.strip_prefix(WORKSPACE).map(|rest| rest.trim_matches('/')) {
        Some("") => [&[workspace.to_owned()], allowed].concat(),
        Some(rest) => vec![workspace.join(rest)],
        None => vec![entry.into()],
    };
    entries.iter().flat_map(paths).collect()
}

fn custom_files(folder: &Path) -> Result<Vec<(String, PathBuf)>, String> {
    let entries = fs::read_dir(folder)
        .map_err(|error| format!("cannot read the profiles folder {}: {error}", folder.display()))?;
    let mut files: Vec<(String, PathBuf)> = entries
        .filter_map(|entry| {
            let path = entry.ok()?.path();
            let stem = path.file_stem()?.to_str()?.to_owned();
            (EXTENSIONS.contains(&path.extension()?.to_str()?) && path.is_file()).then_some((stem, path))
        })
        .collect();
    // Of two files with one name, `.sb` comes first.
    files.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
    Ok(files)
}

fn read_small(file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if fs::File::open(file)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over 1 MB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}
