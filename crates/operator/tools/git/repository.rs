//! What a repository's config says, and how much of it git may see.

use super::arguments::{GitOperation, GitWords};

/// A config key, in the case that git prints it in, and its value.
pub(super) type Setting = (String, String);

/// What fetching and pushing need. None of it names a program, a file or a proxy.
const HARMLESS: &str = "remote.*.url remote.*.pushurl remote.*.fetch remote.*.push remote.*.mirror \
    remote.*.prune remote.*.tagopt remote.*.promisor remote.*.partialclonefilter remote.pushdefault \
    branch.*.remote branch.*.pushremote branch.*.merge fetch.prune fetch.prunetags \
    push.default push.followtags push.autosetupremote user.name user.email";
/// Git reads these only from the config file itself.
const FORMAT: [&str; 4] =
    ["core.repositoryformatversion", "core.bare", "extensions.objectformat", "extensions.refstorage"];
/// Each key that names or starts a program, and a value that does neither.
const REPLACEMENTS: [(&str, &str); 9] = [
    ("filter.*.clean", ""),
    ("filter.*.smudge", ""),
    ("filter.*.process", ""),
    ("filter.*.required", "false"),
    ("diff.*.textconv", "cat"),
    ("merge.*.driver", "git merge-file %A %O %B"),
    ("commit.gpgsign", "false"),
    ("log.showsignature", "false"),
    ("merge.verifysignatures", "false"),
];
const NO_PROGRAMS: [(&str, &str); 8] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.alternateRefsCommand", "true"),
    ("credential.helper", ""),
    ("fetch.recurseSubmodules", "false"),
    ("submodule.recurse", "false"),
    ("maintenance.auto", "false"),
    ("gc.auto", "0"),
];

#[derive(Default)]
pub(super) struct Repository {
    pub(super) git_dir: String,
    pub(super) common_dir: String,
    /// Empty while HEAD is detached.
    pub(super) branch: String,
    settings: Vec<Setting>,
}

impl Repository {
    /// Reads what `inspect.sh` prints.
    pub(super) fn parse(output: &str) -> Self {
        let mut fields = output.split_terminator('\0');
        let mut next = || fields.next().unwrap_or_default().to_owned();
        let (git_dir, common_dir, branch) = (next(), next(), next());
        let settings = fields.map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        Self { git_dir, common_dir, branch, settings: settings.map(setting).collect() }
    }

    pub(super) fn value(&self, key: &str) -> Option<&str> {
        self.settings.iter().rfind(|setting| setting.0 == key).map(|setting| setting.1.as_str())
    }

    /// The URLs that the operation will talk to, the remote's own first.
    pub(super) fn urls(&self, operation: GitOperation, words: &GitWords) -> Vec<String> {
        let pushes = operation == GitOperation::Push;
        let of_branch = |name: &str| self.value(&format!("branch.{}.{name}", self.branch));
        let for_push = of_branch("pushremote").or(self.value("remote.pushdefault")).filter(|_| pushes);
        let named = words.operands.first().map(String::as_str);
        let remote = named.or(for_push).or(of_branch("remote")).unwrap_or("origin");
        let mut keys = vec![format!("remote.{remote}.url")];
        if pushes {
            keys.push(format!("remote.{remote}.pushurl"));
        } else if words.has("all") || words.has("multiple") {
            keys.push("remote.*.url".into());
        }
        let values = keys.iter().flat_map(|key| self.settings.iter().filter(|each| matches(key, &each.0)));
        let urls: Vec<_> = values.map(|setting| setting.1.clone()).collect();
        if urls.is_empty() { vec![remote.into()] } else { urls }
    }

    /// All the config of a git that holds secrets.
    pub(super) fn isolated_settings(&self) -> Vec<Setting> {
        let is_harmless = |key: &str| HARMLESS.split_whitespace().any(|pattern| matches(pattern, key));
        let harmless = self.settings.iter().filter(|setting| is_harmless(&setting.0)).cloned();
        harmless.chain(NO_PROGRAMS.map(setting)).collect()
    }

    /// A config file that says only how the repository is stored.
    pub(super) fn format(&self) -> String {
        let line = |key: &&str| {
            let value = self.value(key).filter(|value| value.chars().all(|c| c.is_ascii_alphanumeric()))?;
            let (section, name) = key.split_once('.')?;
            Some(format!("[{section}]\n{name} = {value}\n"))
        };
        FORMAT.iter().filter_map(line).collect()
    }

    /// Overrides for a git that reads the real config. Another command can change that config at any moment,
    /// so these must not be what protects a secret.
    pub(super) fn no_program_settings(&self) -> Vec<Setting> {
        let replacements = self.settings.iter().filter_map(|(key, _)| {
            REPLACEMENTS
                .iter()
                .find(|(pattern, _)| matches(pattern, key))
                .map(|(_, value)| setting((key, value)))
        });
        replacements.chain(NO_PROGRAMS.map(setting)).collect()
    }
}

fn setting((key, value): (&str, &str)) -> Setting {
    (key.into(), value.into())
}

fn matches(pattern: &str, key: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == key,
    }
}
