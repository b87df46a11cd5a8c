//! Commands that need no shell.

use operator_guard::{plain_words, quote_words, split_words};

#[test]
fn only_a_plain_program_is_split() {
    assert_eq!(plain_words(r#" git  show HEAD~1 --format="%h $" "#), None);
    assert_eq!(
        plain_words(r#" git  show HEAD~1 a'$b *'"c d" '' "#).unwrap(),
        ["git", "show", "HEAD~1", "a$b *c d", ""]
    );
    for command in [
        "", "cd a", "'type' a", "time ls", "if", "A=1 ls", "ls *", "ls ~", "ls a=~", "ls {a,b}", "ls $A",
        "ls > a", "ls; ls", "ls\nls", "ls #a", "ls 'a", "ls `a`", "! ls", "ls &",
    ] {
        assert_eq!(plain_words(command), None, "{command}");
    }
}

#[test]
fn words_are_split_by_quotes_alone() {
    assert_eq!(
        split_words(r#"-m "a b" c;d $E '*' #12 a#b"#).unwrap(),
        ["-m", "a b", "c;d", "$E", "*", "#12", "a#b"]
    );
    assert_eq!(split_words(r##"'#a' "#b" \#c"##).unwrap(), ["#a", "#b", "#c"]);
    assert!(split_words("'a").is_err());
    let words = ["git", "log", "--format=%h", "HEAD~1", "it's", "{a,b}", ""].map(String::from);
    assert_eq!(quote_words(&words), r"git log --format=%h HEAD~1 'it'\''s' '{a,b}' ''");
}
