//! What `confined` leaves to the sandbox, and what `standard` says about it.

use std::path::{Path, PathBuf};

use operator_guard::{Preset, Scope};

use crate::{OUTSIDE, TRAVERSAL, check, preset, scope};

const LEFT_TO_THE_SANDBOX: &str = r#"
    head -3 /etc/os-release
    grep PRETTY /etc/*-release
    du -sh /usr/share/doc
    cc -I/usr/include/libxml2 a.c
    cp /usr/share/dict/words .
    ln -s /usr/bin/python3 bin/python
    cd /usr/lib && ls ../share 2>&1
    ls /opt/go/src
    stat -f /
    grep Mem /proc/meminfo /proc/self/status
    sleep 9 & cat /proc/$!/status
    mkdir -p ~/.config/app && echo a > $HOME/.config/app/rc
    ~/.local/bin/tool --cache ~/cache
    cd ~/a/b && cat ../../c
    make > /tmp/make.log
    cd /tmp && mkdir a && ./a/run
    echo a > /dev/tty
"#;

fn sandboxed() -> Scope {
    let system = ["/usr", "/etc/os-release", "/proc/meminfo", "/proc/self"].map(PathBuf::from);
    scope()
        .system_paths(&system)
        .toolchains(&["/opt/go".into()])
        .read_only_paths(&["/var/log/app".into()])
        .protected_paths(&["/srv/state".into(), "/var/log/app/keys".into()])
        .temp_folder(Path::new("/srv/state/tmp/ws"))
        .private_tmp()
}

fn reason(which: Preset, scope: &Scope, command: &str) -> String {
    preset(which).judge_command(scope, command, &[]).reason().into()
}

#[test]
fn confined_allows_what_the_sandbox_would_and_standard_says_so() {
    check(&preset(Preset::Confined), &sandboxed(), "allow", LEFT_TO_THE_SANDBOX);
    for command in LEFT_TO_THE_SANDBOX.trim().lines() {
        let refusal = reason(Preset::Standard, &sandboxed(), command);
        assert!(refusal.ends_with("would run this command."), "{command}: {refusal}");
    }
    assert!(reason(Preset::Standard, &sandboxed(), "git push").ends_with("would ask for approval instead."));
    assert!(!reason(Preset::Standard, &sandboxed(), "sudo ls").contains("confined"));
}

#[test]
fn confined_still_refuses_other_paths_and_plain_writes() {
    let guard = preset(Preset::Confined);
    let table = r#"
        cat /etc/shadow
        cat /etc/*
        cat /etc/sha*
        cat /proc/1/environ
        cd / && cat etc/shadow
        ls ~root /home
        ls /*
        ls /tmp2
        ls /srv/state/tmp/other
        cat /var/log/app/keys/a
        echo a >> /etc/os-release
        rm -rf /
        rm -r /usr/lib
        cd /usr && touch a
        cp a /usr/local/bin/
        cp -t /opt/go a b
        sed -i s/a/b/ /var/log/app/today
        find / -name a -delete
        dd if=a of=/usr/a
    "#;
    check(&guard, &sandboxed(), OUTSIDE, table);
    check(&guard, &sandboxed(), TRAVERSAL, "cat ~/../a \n cat /usr/../etc/shadow \n ls /tmp/.. \n ls ../..");
    check(&guard, &sandboxed(), "ask", "rm -rf ~ \n cd ~ && rm -rf *");
    assert!(reason(Preset::Confined, &scope(), "ls /tmp").contains("$TMPDIR"));
}

#[test]
fn read_only_paths_and_the_temporary_folder_hold_under_every_preset() {
    for guard in [Preset::Standard, Preset::Developer, Preset::Confined].map(preset) {
        check(&guard, &sandboxed(), "allow", "tail /var/log/app/today \n touch /srv/state/tmp/ws/a");
        check(&guard, &sandboxed(), OUTSIDE, "rm /var/log/app/today \n ls /var/log \n ls /srv/state");
    }
}

#[test]
fn the_advice_of_standard_fits_the_command() {
    for (command, advice) in [
        ("rm -f a.o", "without `-f`"),
        ("rm -rf build", "`rmdir`"),
        ("grep -r shutdown src", "grep tool"),
        ("shutdown now", "Ask the user"),
        ("git log --format %h", "`--format=x`"),
        ("dd if=a of=b", "`head -c`"),
        ("echo ${a}", "without braces"),
        ("echo $(date)", "inner command"),
        ("npm install -g a", "`npx`"),
        ("pip install --user a", "venv"),
        ("apt install a", "system packages"),
        ("sort a > /tmp/b", "\"$TMPDIR\" in place"),
    ] {
        let refusal = reason(Preset::Standard, &sandboxed(), command);
        assert!(refusal.contains(advice), "{command}: {refusal}");
    }
}
