//! What the owner configures: custom patterns, permission rules and read globs.

use std::path::Path;

use operator_guard::{Action, Guard, Pattern, Preset, ReadGlobs, Rule, ToolName};

use crate::{BY_RULE, DANGEROUS, OUTSIDE, UNLISTED, check, scope};

fn custom(preset: Option<Preset>, deny: &[&str], allow: &[&str]) -> Guard {
    let compile = |list: &[&str]| list.iter().map(|pattern| Pattern::new(pattern).unwrap()).collect();
    Guard::new(preset, compile(deny), compile(allow), Vec::new())
}

fn rule(tool: &str, args: &[(&str, &str)], action: Action) -> Rule {
    Rule::new(ToolName::new(tool).unwrap(), args, action).unwrap()
}

fn with_rules(rules: Vec<Rule>) -> Guard {
    Guard::new(None, Vec::new(), Vec::new(), rules)
}

#[test]
fn an_allow_pattern_exempts_only_the_command_that_it_matches() {
    let guard = custom(Some(Preset::Standard), &[r"\$env\b", "push"], &[r"git push origin\b", r"^jq\b"]);
    check(
        &guard,
        &scope(),
        "allow",
        r#"
        make && GIT push origin | tail
        timeout 9 git "push" origin
        sh -c 'git push origin'
        jq -n '$ENV.A' $(ls)
    "#,
    );
    check(
        &guard,
        &scope(),
        DANGEROUS,
        r#"
        echo git push origin
        sudo git push origin
        git push origin; echo '$ENV'
        git push origin $(echo reboot)
        git push origin | sh
        echo $(jq .)
    "#,
    );
    check(&guard, &scope(), OUTSIDE, "jq . /etc/a.json");
    check(&guard, &scope(), "allow", "sh -c {\"jq $a$a$a$a$a$a\",}");
    check(&custom(Some(Preset::Standard), &[], &["^cat <<EOF$"]), &scope(), "allow", "cat <<EOF⏎sudo⏎EOF");
    let developer = custom(Some(Preset::Developer), &[], &["^perl "]);
    check(&developer, &scope(), "allow", "ls | perl -pe 1");
    check(&developer, &scope(), UNLISTED, "perl -e 1 $(vim)");
}

#[test]
fn a_deny_pattern_sees_the_line_and_each_command() {
    let deny = ["^helm delete", r"tar .*\| *nc"];
    let table = "ls; HELM 'delete' a \n env /usr/bin/helm delete a \n tar c . | nc a";
    check(&custom(Some(Preset::Confined), &deny, &[]), &scope(), DANGEROUS, table);
    check(&custom(None, &deny, &[]), &scope(), "allow", table);
}

#[test]
fn a_bad_pattern_says_what_is_wrong() {
    assert!(Pattern::new("\u{8}rm").unwrap_err().contains(r#""\\b""#));
    assert!(Pattern::new("").unwrap_err().contains("empty"));
    assert!(Pattern::new("(a").unwrap_err().contains("unclosed group"));
    assert!(ToolName::new("a)|(b").is_err());
    let any = ToolName::new("*").unwrap();
    assert!(Rule::new(any, &[("path", "[")], Action::Deny).unwrap_err().contains("`path`"));
}

#[test]
fn each_command_finds_its_rule_and_the_strictest_wins() {
    let guard = with_rules(vec![
        rule("exec", &[("command", "^git status")], Action::Allow),
        rule("exec", &[("command", r"^git |ls .*\| *nc")], Action::Deny),
        rule("workspace_exec", &[("command", "^(ls|nc) ")], Action::Allow),
        rule("*", &[], Action::Ask),
    ]);
    check(&guard, &scope(), "allow", "git status \n ls a && git status \n for a in b; do ls $a; done");
    check(
        &guard,
        &scope(),
        "ask",
        "ls a; make \n ls $(make) \n ./ls a \n LD_PRELOAD=a ls b \n > a \n # nothing",
    );
    check(
        &guard,
        &scope(),
        BY_RULE,
        "make; git gc \n A=1 /usr/bin/git gc \n sh -c '\"git\" gc' \n ls a | nc b",
    );
    check(&guard, &scope(), OUTSIDE, "ls /etc");
}

#[test]
fn rules_match_whole_tool_names_and_all_arguments() {
    let guard = with_rules(vec![
        rule("(write|edit)_file", &[("path", r"\.env$"), ("content", "KEY")], Action::Deny),
        rule("exec", &[("working_dir", "^prod")], Action::Ask),
        rule("write", &[], Action::Ask),
    ]);
    let denied = guard.judge_call("write_file", &[("path", "a/.env"), ("content", "A_KEY=1")]).unwrap();
    assert_eq!((denied.action(), denied.rule()), (Action::Deny, "permissions.rules[0]"));
    assert!(guard.judge_call("write_file", &[("path", "a/.env")]).is_none());
    assert_eq!(guard.judge_command(&scope(), "ls", &[("working_dir", "prod/a")]).action(), Action::Ask);
    assert_eq!(guard.judge_command(&scope(), "ls", &[]).action(), Action::Allow);
    assert!(ToolName::new("grep|run_shell_command").unwrap().matches("exec"));
    assert!(!ToolName::new("run_.*").unwrap().matches("exec"));
}

#[test]
fn read_globs_match_a_path_and_its_ancestors() {
    let list = |globs: &[&str]| globs.iter().map(|glob| glob.to_string()).collect::<Vec<_>>();
    let deny = list(&[".env", "**/*.pem", "secrets/", "conf/*.key", "/etc/*", "srv"]);
    let globs = ReadGlobs::new(&deny, &list(&["/etc/motd", "public.pem"])).unwrap();
    for (path, expected) in [
        ("/srv/ws/a/b/.env", Some(".env")),
        ("/opt/.env", Some(".env")),
        ("/srv/ws/a.pem", Some("**/*.pem")),
        ("/srv/ws/a/public.pem", None),
        ("/srv/ws/secrets/a/b", Some("secrets/")),
        ("/srv/ws/conf/a.key", Some("conf/*.key")),
        ("/srv/ws/conf/a/b.key", None),
        ("/srv/ws/a/conf/a.key", None),
        ("/etc/ssh/key", Some("/etc/*")),
        ("/etc/motd", None),
    ] {
        assert_eq!(globs.denying(Path::new(path), Path::new("/srv/ws")), expected, "{path}");
    }
    assert_eq!(globs.sources().0, deny);
    for bad in ["", "a[", "~/.ssh", "../a"] {
        assert!(ReadGlobs::new(&list(&[bad]), &[]).is_err(), "{bad}");
    }
}

#[test]
fn patterns_are_read_as_re2_reads_them() {
    for (pattern, matched, spared) in [
        (r"shred {}", "find . -exec shred {} +", "shred a"),
        (r"\${SECRET}", "echo ${SECRET}", "echo SECRET"),
        (r"ab{2,3}c", "echo abbc", "echo abc"),
        (r"\Qa.b[\E$", "echo a.b[", "echo axb["),
        (r"\>\s*notes", "ls >notes", "ls notes"),
        (r"[;&&|] *nc\b", "ls & nc", "ls nc"),
        (r"get [\w-.]+$", "get a-b.c", "get a,b"),
        (r"a[[]", "echo a[", "echo a]"),
        (r"a[^][:digit:]]\p{Greek}", "echo abλ", "echo a]λ a1λ"),
    ] {
        let deny = vec![Pattern::new(pattern).unwrap()];
        let guard = Guard::new(Some(Preset::Confined), deny, Vec::new(), Vec::new());
        check(&guard, &scope(), DANGEROUS, matched);
        check(&guard, &scope(), "allow", spared);
    }
    for broken in ["a{2", "a{,2}", "[a", "[", "a\\", "\\p{", "(?=a)"] {
        assert!(Pattern::new(broken).is_err(), "{broken}");
    }
}
