//! The few forms of SQLite's that PostgreSQL writes differently.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static FORMS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(json_each\()?\?([0-9]*)|CROSS JOIN|instr\(").expect("the pattern is valid")
});

/// The database's clock, in Unix milliseconds.
pub(in crate::store) const NOW: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

pub(super) fn translate(sql: &str) -> String {
    let mut count = 0;
    let replace = |form: &Captures| match &form[0] {
        // In SQLite it is a join that keeps its tables in the written order.
        "CROSS JOIN" => "JOIN".to_owned(),
        "instr(" => "strpos(".to_owned(),
        _ => {
            let number = form[2].parse().unwrap_or(count + 1);
            count = count.max(number);
            match form.get(1) {
                Some(_) => format!("json_array_elements_text(${number}::json"),
                None => format!("${number}"),
            }
        }
    };
    FORMS.replace_all(sql, replace).into_owned()
}

#[test]
fn parameters_are_numbered_as_in_sqlite() {
    assert_eq!(
        translate("a = ? AND b = ?3 AND c = ? AND d = ?1 AND e IN (SELECT value FROM json_each(?))"),
        "a = $1 AND b = $3 AND c = $4 AND d = $1 AND e IN (SELECT value FROM json_array_elements_text($5::json))"
    );
}
