//! Which arguments of a program may be paths, and which are patterns, scripts, messages or delimiters.

use crate::listed;
use crate::options::{self, Item};
use crate::shell::Arg;

/// What a program's operands are.
#[derive(Clone, Copy)]
enum Operands {
    Paths,
    Text,
    /// A pattern or script and then paths, unless one of these options gives the pattern.
    PatternUnless(&'static str),
    /// One path and then text.
    PathThenText,
    /// A script's file, after which the options are the script's own.
    Script,
    /// A host, after which everything belongs to a command that runs there.
    Remote,
}
use Operands::{PathThenText, Paths, PatternUnless, Remote, Script, Text};

/// The programs; their options whose value is text; those whose value is a path; their operands.
type Program = (&'static str, &'static str, &'static str, Operands);

const UNKNOWN_PROGRAM: Program = ("", "", "", Paths);

/// Options whose value is text, whichever program has them.
const TEXT_OPTIONS: &str = "--exclude --exclude-dir --include --include-dir --ignore-pattern --filter --glob \
    --pattern --regex --regexp --grep --match --query --search --replace --expression --xpath --message --title \
    --body --subject --description --comment --prompt --label --name --format --printf --delimiter \
    --separator --field-separator --output-delimiter --sep --header --url --uri --route --endpoint --base-url \
    --base-href --public-url --public-path --url-prefix --testNamePattern --testPathPattern \
    --testPathIgnorePatterns --shell --rsh --version-range --base-path --root-path --asset-prefix";

const GREP_TEXT: &str = "-e -A -B -C -m -d -D --after-context --before-context --context --max-count \
    --binary-files --directories --devices --max-depth";
const GREP: Operands = PatternUnless("-e -f --regexp --file");

/// A subcommand is written `program:subcommand`, and is looked up before its program.
#[rustfmt::skip]
const PROGRAMS: &[Program] = &[
    ("echo printf expr tr seq yes basename dirname bc let (( alias unalias unset set shopt getopts read \
      pgrep pkill killall kill ps logger wall say figlet cowsay banner notify-send apropos whatis locate \
      history bind complete compgen dig host nslookup whois ping redis-cli bazel buck2 tput stty \
      busctl gdbus dbus-send qdbus gsettings dconf envsubst", "", "", Text),
    ("test [ [[", "", "-e -f -d -r -w -x -s -L -h -b -c -p -S -nt -ot -ef", Text),
    ("grep egrep fgrep ggrep rgrep zgrep zegrep zfgrep bzgrep xzgrep pcregrep pcre2grep ugrep git:grep",
     GREP_TEXT, "-f --file --exclude-from", GREP),
    ("rg", "-e -A -B -C -m -g -t -T -r -j -M -E -d --iglob --type --type-not --type-add --max-count --max-depth \
      --context --after-context --before-context --color --colors --sort --sortr --encoding --path-separator \
      --max-columns --max-filesize --threads --engine --context-separator",
     "-f --file --ignore-file", PatternUnless("-e -f --regexp --file --files")),
    ("ag ack ack-grep", "-A -B -C -m -G -g --ignore --ignore-dir", "", PatternUnless("-g -f --match")),
    ("fd fdfind", "-e -t -d -E --extension --type --max-depth", "--search-path --base-directory", PatternUnless("")),
    ("sed gsed", "-e -l", "-f --file", PatternUnless("-e -f --expression --file")),
    ("awk gawk mawk nawk", "-F -v -e --assign --source", "-f --file -i", PatternUnless("-f -e --file --source")),
    ("jq yq gojq jaq", "--arg --argjson --slurpfile --rawfile --indent", "-f -L --from-file", PatternUnless("-f --from-file")),
    ("rename prename perl-rename sd look", "-e -E", "", PatternUnless("-e -E")),
    ("find", "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname -printf -perm \
      -newermt -context", "", Paths),
    ("cut paste", "-d --delimiters", "", Paths),
    ("sort join", "-t -k -e", "", Paths),
    ("column", "-s -o", "", Paths),
    ("nl", "-s -b -d", "", Paths),
    ("tac", "-s", "", Paths),
    ("xargs parallel", "-I -J -d -E --colsep", "-a --arg-file", Paths),
    ("mapfile readarray", "-d", "", Text),
    ("ls", "-I --ignore --hide", "", Paths),
    ("tree", "-I -P -H", "-o", Paths),
    ("diff", "-x -I -F -L", "-X", Paths),
    ("stat", "-c", "", Paths),
    ("cp mv ln install", "-S --suffix", "-t", Paths),
    ("date", "-d -s --date", "-r -f --reference --file", Text),
    ("time", "-f", "-o", Paths),
    ("less more", "-p", "", Paths),
    ("csplit", "-b -n", "-f", PathThenText),
    ("tar", "--transform --xform", "-f -C -T -X", Paths),
    ("zip", "-x -i -P", "", Paths),
    ("unzip zipinfo", "-x -P", "-d", PathThenText),
    ("rsync", "-e -f --rsync-path", "", Paths),
    ("ssh autossh mosh", "-o -p -l -L -R -D -J", "-i -F -E -S", Remote),
    ("scp sftp", "-o -P", "-i -F", Paths),
    ("ssh-keygen", "-C -N -P", "-f", Paths),
    ("openssl", "-subj -addext -k", "", Paths),
    ("curl", "-H -d -F -X -A -e -u -w -x --data --data-raw --data-binary --data-urlencode --json --form \
      --form-string --request-target --referer --user --user-agent --write-out", "-o -T -K -b -c -D --url", Paths),
    ("wget", "-A -R -I -X -U --post-data --body-data --accept --reject --accept-regex --reject-regex \
      --include-directories --exclude-directories", "-O -o -P -i", Paths),
    ("python pypy", "-c -W -X", "", Script),
    ("perl", "-e -E -M -m -F", "-I", Script),
    ("ruby lua rscript osascript", "-e -r -F", "-I", Script),
    ("node nodejs bun deno tsx ts-node", "-e -p --eval --print", "-r", Script),
    ("php", "-r", "-f -t", Script),
    ("vi vim nvim ex", "-c --cmd", "", Paths),
    ("sqlite duckdb", "-separator -cmd -c", "-init", PathThenText),
    ("psql", "-c -F --command", "-f -o", Paths),
    ("mysql mariadb mongo mongosh", "-e --execute --eval", "", Paths),
    ("mail mailx mutt", "-s", "", Paths),
    ("xmlstarlet", "-v -m -u -d -c", "", Paths),
    ("pytest", "-k -m", "", Paths),
    ("jest vitest mocha", "-t -g", "", Paths),
    ("vite astro", "--base", "", Paths),
    ("go", "-run -bench -skip -ldflags", "", Paths),
    ("gcc g++ cc c++ clang clang++", "", "-isystem -include", Paths),
    ("git:sparse-checkout git:check-ref-format git:branch npm:pkg gh:api gh:search glab:api adb:shell", "-f -F -q", "--input", Text),
    ("git:commit git:tag git:merge git:stash git:notes hg svn", "-m", "-F -t", Paths),
    ("git:log git:show git:diff git:blame git:rev-list git:shortlog", "-S -G -L -I --author --pretty", "", Paths),
    ("git:clean git:ls-files", "-e -x", "", Paths),
    ("git", "-c", "-C --git-dir --work-tree", Paths),
    ("gh glab", "-t -b -m -q", "", Paths),
    ("aws", "--path --prefix --key --log-group-name --log-group-name-prefix --names --paths --value", "", Paths),
    ("docker:run docker:exec docker:create docker:compose docker:container docker-compose podman:run podman:exec",
     "-e -w --env --workdir --entrypoint --tmpfs --mount", "-v --volume --file --env-file --project-directory", Text),
    ("kubectl:exec kubectl:run kubectl:get kubectl:debug oc:exec", "--raw", "-f --kubeconfig", Text),
    ("docker podman kubectl oc", "-H -n --context --namespace --build-arg", "", Paths),
];

/// The parts of `args` that may be paths.
pub(crate) fn path_candidates<'a>(name: &str, args: &'a [Arg]) -> Vec<&'a str> {
    // `python3.12` is `python`.
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let program = lookup(name).unwrap_or(UNKNOWN_PROGRAM);
    let (_, text, paths, operands) = program;
    let items = options::read(args, &[text, paths, TEXT_OPTIONS]);
    let handover = items.iter().find(|item| item.operand().is_some()).and_then(|first| match operands {
        Script => Some((first.index, UNKNOWN_PROGRAM)),
        Remote => Some((first.index, ("", "", "", Text))),
        _ => Some((first.index + 1, lookup(&format!("{name}:{}", first.value?))?)),
    });
    let Some((split, next)) = handover else { return candidates(name, program, args) };
    let mut found = candidates(name, program, &args[..split]);
    found.extend(candidates(name, next, &args[split..]));
    found
}

fn lookup(name: &str) -> Option<Program> {
    PROGRAMS.iter().copied().find(|(names, ..)| listed(names, name))
}

fn candidates<'a>(name: &str, (_, text, paths, operands): Program, args: &'a [Arg]) -> Vec<&'a str> {
    let items = options::read(args, &[text, paths, TEXT_OPTIONS]);
    let has_pattern = matches!(operands, PatternUnless(givers) if !items.iter().any(|item| item.is(givers)));
    let mut found = Vec::new();
    let mut position = 0;
    let mut previous: Option<&Item> = None;
    let mut option: Option<&Item> = None;
    for item in &items {
        let after = previous.replace(item);
        option = if item.operand().is_some() { option } else { Some(item) };
        // zip takes every word up to the next option for a pattern.
        let in_list = name == "zip" && option.is_some_and(|option| option.is("-x -i --exclude --include"));
        let follows = |names| after.is_some_and(|option| option.is(names));
        // After `--`, options are often handed on to another program, as in `npm test -- --grep /a/`.
        let handed_on = after.and_then(Item::operand).is_some_and(|word| listed(TEXT_OPTIONS, word));
        let Some(value) = item.value.filter(|_| !handed_on && !in_list) else { continue };
        let path = if item.is(paths) {
            Some(value)
        } else if item.is(text) || item.is(TEXT_OPTIONS) {
            uploaded_file(value).filter(|_| name == "curl" && !item.is("--data-raw --form-string"))
        } else if item.operand().is_none() {
            // One character on a short option is a delimiter or a suffix, as in `-F/` and `-i~`.
            let is_delimiter = value.len() == 1 && item.name.len() == 2 && !item.is("-C");
            Some(value).filter(|_| !is_delimiter && !matches!(operands, Text))
        } else if follows("--arg --argjson") || (name == "sed" && follows("-i") && is_backup_suffix(value)) {
            None
        } else if follows("--slurpfile --rawfile") {
            Some(value)
        } else {
            position += 1;
            Some(value).filter(|_| match operands {
                Paths | Script => true,
                Text | Remote => false,
                PatternUnless(_) => position > 1 || !has_pattern,
                PathThenText => position == 1,
            })
        };
        found.extend(path);
    }
    found
}

/// BSD sed takes the suffix for `-i` as a word of its own.
fn is_backup_suffix(word: &str) -> bool {
    word.is_empty() || (word.starts_with('.') && !word.contains('/'))
}

/// The file in curl's `@file`, `field=@file` or `field=<file`.
fn uploaded_file(value: &str) -> Option<&str> {
    let field = || value.split_once('=')?.1.strip_prefix(['@', '<']);
    value.strip_prefix('@').or_else(field)
}
