//! Git operations, with secrets that no other command and no repository can reach.
//!
//! Any command can rewrite a repository's config at any moment, so checking it proves nothing. Instead the
//! process that holds secrets never reads it. A process without secrets does, and only harmless keys are passed
//! on. That process never looks into a work tree either, where a submodule has a config of its own, so a pull
//! is an isolated fetch and then a merge without secrets.

use std::path::Path;

use operator_sandbox::Command;

use super::arguments::{Git, GitOperation, GitWords};
use super::keyring::{Keyring, Server, with_identity};
use super::repository::{Repository, Setting};
use super::trust;
use crate::workspace::{Credentials, ExecResult, Failure, FailureKind, LocalWorkspace, Outcome, Program};

const REPOS: &str = "repos";
/// The options of `pull` that are for its merge or rebase. The rest are for its fetch.
const INTEGRATING: &str = "-r -n -s -X --rebase --ff --ff-only --squash --commit --edit --autostash --stat \
    --log --signoff --verify --strategy --strategy-option --allow-unrelated-histories";

pub(super) async fn run(
    git: &Git,
    workspace: LocalWorkspace<'_>,
    state_dir: &Path,
) -> Result<Outcome, Failure> {
    let words = git.words().map_err(invalid)?;
    let job = Job { workspace, state_dir, working_dir: git.working_dir.as_deref() };
    let result = match git.operation {
        GitOperation::Clone => job.clone(GitWords::sort(&words), git.branch.as_deref()).await,
        operation if operation.reaches_remote() => job.exchange(operation, GitWords::sort(&words)).await,
        operation => job.local(operation, words).await,
    };
    result.map(Outcome::Exec)
}

struct Job<'a> {
    workspace: LocalWorkspace<'a>,
    state_dir: &'a Path,
    working_dir: Option<&'a str>,
}

impl Job<'_> {
    async fn local(&self, operation: GitOperation, mut words: Vec<String>) -> Result<ExecResult, Failure> {
        let mut settings = Vec::new();
        if self.has_secret() {
            settings = self.inspect().await?.unwrap_or_default().no_program_settings();
            if operation == GitOperation::Diff {
                words.insert(0, "--no-ext-diff".into());
            }
        }
        self.run(self.command(git_words(operation, words), settings).await?).await
    }

    /// Fetches, pulls or pushes.
    async fn exchange(&self, operation: GitOperation, mut words: GitWords) -> Result<ExecResult, Failure> {
        let repository = match self.inspect().await? {
            Ok(repository) => repository,
            Err(failed) => return Ok(failed),
        };
        let (keyring, withheld) = self.keyring(&repository.urls(operation, &words), &mut words).await?;
        if keyring.is_empty() && !self.has_secret() {
            return self.run(self.command(git_words(operation, words.joined()), Vec::new()).await?).await;
        }
        if words.has("recurse-submodules") {
            return Err(invalid("submodules are not fetched or pushed while credentials are given".into()));
        }
        let urls = repository.urls(operation, &words);
        if urls.iter().all(|url| Server::parse(url).is_none()) {
            return self.local(operation, words.joined()).await;
        }
        let mut result = match operation {
            GitOperation::Pull => self.pull(&repository, &keyring, words).await?,
            _ => self.isolated(&repository, &keyring, operation, &words).await?,
        };
        if let Some(origin) = withheld.filter(|_| result.exit_code != 0) {
            result.stderr += &format!(
                "operator: the token was not sent to {origin}, which no request has named in this workspace. \
                 If it belongs there, give the URL in args once.\n"
            );
        }
        Ok(result)
    }

    async fn pull(
        &self,
        repository: &Repository,
        keyring: &Keyring,
        words: GitWords,
    ) -> Result<ExecResult, Failure> {
        let dry_run = words.has("dry-run");
        let (integrating, options) = words.options.into_iter().partition::<Vec<_>, _>(|option| {
            let name = option[0].split('=').next().unwrap_or_default().replace("--no-", "--");
            let name = if name.starts_with("--") { &name } else { name.get(..2).unwrap_or_default() };
            INTEGRATING.split_whitespace().any(|known| known == name)
        });
        let fetched =
            self.isolated(repository, keyring, GitOperation::Fetch, &GitWords { options, ..words }).await?;
        if fetched.exit_code != 0 || dry_run {
            return Ok(fetched);
        }
        let script = script(include_str!("integrate.sh"), integrating.concat());
        let merged = self.run(self.command(script, repository.no_program_settings()).await?).await?;
        Ok(in_sequence(fetched, merged))
    }

    async fn isolated(
        &self,
        repository: &Repository,
        keyring: &Keyring,
        operation: GitOperation,
        words: &GitWords,
    ) -> Result<ExecResult, Failure> {
        let script = script(include_str!("isolated.sh"), [vec![operation.name()], words.joined()].concat());
        let command = self.command_with(keyring, script, repository).await?;
        let command =
            command.env("REAL_GIT_DIR", &repository.git_dir).env("REAL_COMMON_DIR", &repository.common_dir);
        self.run(command).await.map(|result| scrubbed(result, keyring))
    }

    async fn clone(&self, mut words: GitWords, branch: Option<&str>) -> Result<ExecResult, Failure> {
        let [url] = words.operands.clone().try_into().map_err(|_| {
            invalid(format!("clone takes one URL in args, and chooses the folder itself: {REPOS}/NAME"))
        })?;
        let name = repository_name(&url).ok_or_else(|| invalid("the URL does not end in a name".into()))?;
        let repo_path = format!("{REPOS}/{name}");
        let repos = self.workspace.resolve_dir(".").await?.join(REPOS);
        let cached = self.workspace.resolve_dir(&format!("{repo_path}/.git")).await.is_ok();
        let result = if cached {
            Job { working_dir: Some(&repo_path), ..*self }.refresh(&url, branch).await?
        } else {
            let (keyring, _) = self.keyring(std::slice::from_ref(&url), &mut words).await?;
            if !words.has("shallow-since") && !words.has("shallow-exclude") {
                words.options.insert(0, vec!["--depth=1".into(), "--no-single-branch".into()]);
            }
            let script = script(include_str!("clone.sh"), words.joined());
            let command = match Server::parse(&url) {
                Some(_) if self.has_secret() || !keyring.is_empty() => {
                    self.command_with(&keyring, script, &Repository::default()).await?
                }
                _ if self.has_secret() => {
                    self.command(script, Repository::default().no_program_settings()).await?
                }
                _ => self.command(script, Vec::new()).await?,
            };
            scrubbed(self.run(command.env("REPOS", repos).env("NAME", name)).await?, &keyring)
        };
        let repo_path = (cached || result.exit_code == 0).then_some(repo_path);
        Ok(ExecResult { repo_path, cached: Some(cached), ..result })
    }

    /// Brings the clone in the working folder up to date.
    async fn refresh(&self, url: &str, branch: Option<&str>) -> Result<ExecResult, Failure> {
        let repository = self.inspect().await?.unwrap_or_default();
        let origin = repository.value("remote.origin.url").unwrap_or_default();
        if Server::parse(url).is_some() && comparable(origin) != comparable(url) {
            let folder = self.working_dir.unwrap_or_default();
            return Err(invalid(format!("{folder} holds a clone of another URL; move or remove it first")));
        }
        // Naming the URL, and not the remote, lets the request's token go there.
        let source = if Server::parse(url).is_some() { url } else { "origin" };
        let operands = vec![source.into(), "+refs/heads/*:refs/remotes/origin/*".into()];
        let mut result =
            self.exchange(GitOperation::Fetch, GitWords { options: Vec::new(), operands }).await?;
        if let Some(branch) = branch.filter(|branch| result.exit_code == 0 && !branch.is_empty()) {
            result = in_sequence(
                result,
                self.local(GitOperation::Checkout, vec![branch.into(), "--".into()]).await?,
            );
        }
        let repository = self.inspect().await?.unwrap_or_default();
        let upstream = repository.value(&format!("branch.{}.merge", repository.branch));
        let Some(upstream) = upstream.filter(|_| result.exit_code == 0) else { return Ok(result) };
        let words = ["--ff-only", "--", ".", &upstream.replacen("refs/heads/", "refs/remotes/origin/", 1)];
        Ok(in_sequence(result, self.local(GitOperation::Pull, words.map(String::from).into()).await?))
    }

    /// The secrets for `urls`, and an origin that the request's token is kept from. A password in a URL among
    /// the words moves to the keyring.
    async fn keyring(
        &self,
        urls: &[String],
        words: &mut GitWords,
    ) -> Result<(Keyring, Option<String>), Failure> {
        let (mut keyring, mut withheld) = (Keyring::default(), None);
        for url in urls {
            let Some(server) = Server::parse(url) else { continue };
            let named = words.operands.first_mut().filter(|operand| *operand == url);
            let mut credentials = self.workspace.credentials();
            if named.is_some() || credentials.is_some_and(Credentials::has_request_secret) {
                let trusted =
                    trust::origins(self.state_dir, self.workspace.id(), server.origin(), named.is_some())
                        .await?;
                // SSH never reveals the key to the server, so only tokens are withheld.
                if !server.is_ssh() && !trusted.contains(&server.origin()) {
                    (credentials, withheld) = (None, Some(server.origin()));
                }
            }
            match (named, server.without_password()) {
                (Some(operand), Some(bare)) => *operand = bare,
                // Git sends a password that is in the config by itself.
                (None, Some(_)) => continue,
                (_, None) => {}
            }
            keyring.add(&server, credentials).map_err(invalid)?;
        }
        Ok((keyring, withheld))
    }

    /// The inner error is what git says where there is no repository.
    async fn inspect(&self) -> Result<Result<Repository, ExecResult>, Failure> {
        let result =
            self.run(self.command(script(include_str!("inspect.sh"), Vec::new()), Vec::new()).await?).await?;
        match result {
            ExecResult { truncated: true, .. } => {
                Err(invalid("the repository's config is over 100 kB".into()))
            }
            ExecResult { exit_code: 0, .. } => Ok(Ok(Repository::parse(&result.stdout))),
            _ => Ok(Err(ExecResult { stdout: String::new(), ..result })),
        }
    }

    fn has_secret(&self) -> bool {
        self.workspace.credentials().is_some_and(Credentials::has_secret)
    }

    async fn command(&self, words: Vec<String>, settings: Vec<Setting>) -> Result<Command, Failure> {
        let command = self.workspace.command(Program::Words(words), self.working_dir);
        let mut command = (command.await?)
            .env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")
            .env("GIT_EDITOR", ":")
            .env("GIT_SEQUENCE_EDITOR", ":");
        // Without a sandbox, git would find a repository that holds the workspace.
        if let Some(above) = self.workspace.root().parent() {
            command = command.env("GIT_CEILING_DIRECTORIES", above);
        }
        if !settings.is_empty() {
            command = command.env("GIT_CONFIG_COUNT", settings.len().to_string());
        }
        for (index, (key, value)) in settings.iter().enumerate() {
            command = command.env(&format!("GIT_CONFIG_KEY_{index}"), key);
            command = command.env(&format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        Ok(self.workspace.credentials().into_iter().fold(command, with_identity))
    }

    async fn command_with(
        &self,
        keyring: &Keyring,
        words: Vec<String>,
        repository: &Repository,
    ) -> Result<Command, Failure> {
        let known_hosts = trust::known_hosts(self.state_dir).await?;
        let settings = repository.isolated_settings().into_iter().chain(keyring.settings()).collect();
        Ok((keyring.give_to(self.command(words, settings).await?, self.workspace.has_host_list()))
            .secret_file("format", repository.format().as_bytes())
            .writable(&known_hosts)
            .env("KNOWN_HOSTS", &known_hosts)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_ALLOW_PROTOCOL", "http:https:ssh"))
    }

    async fn run(&self, command: Command) -> Result<ExecResult, Failure> {
        Box::pin(self.workspace.run(command, None)).await
    }
}

fn invalid(why: String) -> Failure {
    FailureKind::Invalid.because(why)
}

fn git_words(operation: GitOperation, words: Vec<String>) -> Vec<String> {
    [vec!["git".into(), operation.name()], words].concat()
}

/// The script is fixed, and the words reach it only as `"$@"`.
fn script(text: &str, words: Vec<String>) -> Vec<String> {
    ["sh", "-c", text, "git"].into_iter().map(String::from).chain(words).collect()
}

fn scrubbed(result: ExecResult, keyring: &Keyring) -> ExecResult {
    ExecResult { stdout: keyring.scrub(&result.stdout), stderr: keyring.scrub(&result.stderr), ..result }
}

fn in_sequence(first: ExecResult, second: ExecResult) -> ExecResult {
    ExecResult {
        stdout: first.stdout + &second.stdout,
        stderr: first.stderr + &second.stderr,
        duration_ms: first.duration_ms + second.duration_ms,
        truncated: first.truncated || second.truncated,
        refused_hosts: [first.refused_hosts, second.refused_hosts].concat(),
        ..second
    }
}

fn comparable(url: &str) -> String {
    let bare = Server::parse(url).and_then(|server| server.without_password());
    let url = bare.as_deref().unwrap_or(url).trim_end_matches('/');
    url.strip_suffix(".git").unwrap_or(url).trim_end_matches('/').to_owned()
}

fn repository_name(url: &str) -> Option<String> {
    let name = comparable(url).rsplit(['/', ':']).next()?.to_owned();
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._-+~% ".contains(c));
    (is_plain && !matches!(name.as_str(), "" | "." | ".." | ".git")).then_some(name)
}
