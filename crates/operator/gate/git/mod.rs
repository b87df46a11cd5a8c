//! Git operations, with secrets that no other command and no repository can reach.
//!
//! Any command can rewrite a repository's config at any moment, so checking it proves nothing. Instead the
//! process that holds secrets never reads it: a survey without secrets does, and only harmless keys are passed
//! on. That process never looks into a work tree either, where a submodule has a config of its own, so a pull
//! is a sealed fetch and then a merge without secrets.

mod credentials;
mod repository;
mod trust;

use operator_sandbox::Command;

pub(crate) use self::credentials::{Credentials, Login};
use self::credentials::{Keyring, Server};
use self::repository::{Repository, Setting};
use super::commands::Program;
use super::host::{Host, Terms};
use crate::tools::{ExecResult, Failure, FailureKind, Git, GitOperation, GitWords};

const REPOS: &str = "repos";
/// The options of `pull` that are for its merge or rebase. The rest are for its fetch.
const INTEGRATING: &str = "-r -n -s -X --rebase --ff --ff-only --squash --commit --edit --autostash --stat \
    --log --signoff --verify --strategy --strategy-option --allow-unrelated-histories";

impl Host {
    pub(super) async fn git(&self, workspace: &str, git: &Git, terms: &Terms) -> Result<ExecResult, Failure> {
        let words = git.words().map_err(invalid)?;
        let job = Job { host: self, workspace, working_dir: git.working_dir.as_deref(), terms };
        match git.operation {
            GitOperation::Clone => job.clone(GitWords::sort(&words), git.branch.as_deref()).await,
            operation if operation.reaches_remote() => job.exchange(operation, GitWords::sort(&words)).await,
            operation => job.local(operation, words).await,
        }
    }
}

struct Job<'a> {
    host: &'a Host,
    workspace: &'a str,
    working_dir: Option<&'a str>,
    terms: &'a Terms,
}

impl Job<'_> {
    async fn local(&self, operation: GitOperation, mut words: Vec<String>) -> Result<ExecResult, Failure> {
        let mut settings = Vec::new();
        if self.has_secret() {
            settings = self.survey().await?.unwrap_or_default().disarming_settings();
            if operation == GitOperation::Diff {
                words.insert(0, "--no-ext-diff".into());
            }
        }
        self.run(self.command(git_words(operation, words), settings).await?).await
    }

    /// Fetches, pulls or pushes.
    async fn exchange(&self, operation: GitOperation, mut words: GitWords) -> Result<ExecResult, Failure> {
        let repository = match self.survey().await? {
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
            _ => self.sealed(&repository, &keyring, operation, &words).await?,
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
            self.sealed(repository, keyring, GitOperation::Fetch, &GitWords { options, ..words }).await?;
        if fetched.exit_code != 0 || dry_run {
            return Ok(fetched);
        }
        let script = script(include_str!("integrate.sh"), integrating.concat());
        let merged = self.run(self.command(script, repository.disarming_settings()).await?).await?;
        Ok(in_sequence(fetched, merged))
    }

    async fn sealed(
        &self,
        repository: &Repository,
        keyring: &Keyring,
        operation: GitOperation,
        words: &GitWords,
    ) -> Result<ExecResult, Failure> {
        let script = script(include_str!("sealed.sh"), [vec![operation.name()], words.joined()].concat());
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
        let path = repo_path.clone();
        let (repos, cached) = (self.host)
            .with_files(self.workspace, move |files| {
                Ok((files.root().join(REPOS), files.resolve_dir(&format!("{path}/.git")).is_ok()))
            })
            .await?;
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
                    self.command(script, Repository::default().disarming_settings()).await?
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
        let repository = self.survey().await?.unwrap_or_default();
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
        let repository = self.survey().await?.unwrap_or_default();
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
            let mut credentials = self.terms.credentials.as_ref();
            if named.is_some() || credentials.is_some_and(Credentials::has_request_secret) {
                let state_dir = &self.host.config.gateway.state_dir;
                let trusted =
                    trust::origins(state_dir, self.workspace, server.origin(), named.is_some()).await?;
                // A key proves itself to a server without being given away.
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
            keyring.admit(&server, credentials).map_err(invalid)?;
        }
        Ok((keyring, withheld))
    }

    /// The inner error is what git says where there is no repository.
    async fn survey(&self) -> Result<Result<Repository, ExecResult>, Failure> {
        let result =
            self.run(self.command(script(include_str!("survey.sh"), Vec::new()), Vec::new()).await?).await?;
        match result {
            ExecResult { truncated: true, .. } => {
                Err(invalid("the repository's config is over 100 kB".into()))
            }
            ExecResult { exit_code: 0, .. } => Ok(Ok(Repository::parse(&result.stdout))),
            _ => Ok(Err(ExecResult { stdout: String::new(), ..result })),
        }
    }

    fn has_secret(&self) -> bool {
        self.terms.credentials.as_ref().is_some_and(Credentials::has_secret)
    }

    async fn command(&self, words: Vec<String>, settings: Vec<Setting>) -> Result<Command, Failure> {
        let command =
            self.host.command(self.workspace, Program::Words(words), self.working_dir, &self.terms.profile);
        let mut command = (command.await?)
            .env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")
            .env("GIT_EDITOR", ":")
            .env("GIT_SEQUENCE_EDITOR", ":");
        // Without a sandbox, git would find a repository that holds the workspace.
        if let Some(above) = self.host.root(self.workspace).parent() {
            command = command.env("GIT_CEILING_DIRECTORIES", above);
        }
        if !settings.is_empty() {
            command = command.env("GIT_CONFIG_COUNT", settings.len().to_string());
        }
        for (index, (key, value)) in settings.iter().enumerate() {
            command = command.env(&format!("GIT_CONFIG_KEY_{index}"), key);
            command = command.env(&format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        Ok(self.terms.credentials.iter().fold(command, |command, credentials| credentials.sign(command)))
    }

    async fn command_with(
        &self,
        keyring: &Keyring,
        words: Vec<String>,
        repository: &Repository,
    ) -> Result<Command, Failure> {
        let known_hosts = trust::known_hosts(&self.host.config.gateway.state_dir).await?;
        let settings = repository.sealed_settings().into_iter().chain(keyring.settings()).collect();
        Ok((keyring.hand_to(self.command(words, settings).await?))
            .secret_file("format", repository.format().as_bytes())
            .writable(&known_hosts)
            .env("KNOWN_HOSTS", &known_hosts)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_ALLOW_PROTOCOL", "http:https:ssh"))
    }

    async fn run(&self, command: Command) -> Result<ExecResult, Failure> {
        Box::pin(self.host.run(self.workspace, command, None, self.terms)).await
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
