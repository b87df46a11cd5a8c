//! Valid bash is read, with every command in it; anything else is refused.

use operator_guard::{Guard, Preset};

use crate::{DANGEROUS, UNPARSED, check, outcome, preset, scope};

/// Each has a command at `@`.
const PLACES: &str = r#"
    a | b | c⏎@ > x
    grep a$|wc; @
    echo a$ $ "$" $. \  \; {} } ] [ a#b; @
    echo `a` `@`
    echo "`echo \"a\"; @`"
    echo `echo \`@\``
    echo $'\\' ; @ ; echo 'a'
    echo a == b; @
    echo ${a#$(@)}
    echo "${a:-'$(@)'}"
    echo ${a:$b:1} ${#a[@]} ${a//\//_} $[(1+2)]; @
    echo $((1 + $(@)))
    echo $((a); @)
    ((a++ < 3)) && @
    ((a; b) && @)
    for ((i = 0; i < 3; i++)); do @; done
    for a do @; done
    for a in; do @; done
    for a in $(@)⏎do b; done > c 2>&1 | d
    while a; do (@) done <<< b
    until a; do b & done; @
    if a; then b; elif c⏎then { @; } else d; fi
    case $(a) in (b|c) d;& e) @;;& *) ;; esac
    case a in⏎b)⏎@⏎;;⏎esac
    echo $(case a in b) @;; esac)
    f() { @; }; f
    function f { @; }
    function f()⏎( @ )
    ! { @; }
    !(@)
    time (@)
    a=(1 $(@)⏎2) b+=c d[1]=e
    A=1 B=2 > c; @
    [[ -n $(@) && ( a < b ) ]]
    [ a -a \( b \) ] || @
    ls !(a|b) 3<> c; @
    tee >(@) < <(a)
    a &&⏎⏎# note⏎@
    cat <<A <<'B'; b⏎a⏎A⏎$(⏎B⏎@
    cat <<A | b && c⏎`@`⏎A
    cat <<-A⏎	$(@)⏎	A
    cat <<A⏎AB⏎'⏎A⏎@
    cat <<AB⏎A\⏎B⏎@
    a "$(cat <<'A'⏎it's (⏎A⏎)"; @
    echo é "ü"ß; @
    trap '@' EXIT
    eval '@'
    watch -n 1 '@'
    env -S '@'
    nohup bash <<< '@'
    bash -o pipefail -lc '@' name
"#;

#[test]
fn a_command_is_found_wherever_it_stands() {
    let table = |command| PLACES.replace("[@]", "[*]").replace('@', command);
    check(&preset(Preset::Confined), &scope(), "allow", &table("true x"));
    check(&preset(Preset::Confined), &scope(), DANGEROUS, &table("sudo x"));
}

#[test]
fn quoted_text_is_not_a_command() {
    check(
        &preset(Preset::Confined),
        &scope(),
        "allow",
        r#"
        echo '$(sudo x)' "\$(sudo x)" \`sudo x\`
        cat <<'A'⏎$(sudo x)⏎A
        cat <<A⏎A sudo⏎sudo x⏎A
        ls # $(sudo x)
        # only a comment
        command -v sudo
    "#,
    );
}

#[test]
fn broken_syntax_is_refused() {
    check(
        &Guard::default(),
        &scope(),
        UNPARSED,
        r#"
        echo 'a
        echo `a
        echo $(a
        echo ${a
        echo a)
        echo (a)
        ls |
        | ls
        ls >
        ls ;; ls
        ls & ; ls
        { ls
        fi
        for a in b; do c
        case a in b) c
        [[ a
        sh -c 'echo "a'
    "#,
    );
    assert_eq!(outcome(&Guard::default(), &scope(), "ls \0"), UNPARSED);
}

#[test]
fn length_and_depth_have_limits() {
    let judge = |command: String| outcome(&Guard::default(), &scope(), &command);
    assert_eq!(judge("a".repeat(65536)), "allow");
    assert_eq!(judge("a".repeat(65537)), UNPARSED);
    assert_eq!(judge(format!("{}a", "a && ".repeat(13_000))), "allow");
    assert_eq!(judge(format!("echo {}", "{a,b}".repeat(100))), UNPARSED);
    for (open, close) in [
        ("( ", " )"),
        ("{ ", "; }"),
        ("echo \"$(", ")\""),
        ("if a; then ", "; fi"),
        ("env ", ""),
        ("${a:-", "}"),
    ] {
        let nested = |depth| format!("{}a{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(judge(nested(64)), "allow", "{open}");
        assert_eq!(judge(nested(65)), UNPARSED, "{open}");
        assert_eq!(judge(nested(4000)), UNPARSED, "{open}");
    }
}
