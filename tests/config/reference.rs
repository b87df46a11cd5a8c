//! Keeps the manual's reference and the example true to the schema.

use std::fs;
use std::path::Path;

use super::Home;
use crate::support::{Value, assert_has, json};

const MARKER: &str = "<!-- Generated from the schema: UPDATE_DOCS=1 cargo test config::reference -->\n";

struct Key {
    path: String,
    schema: Value,
    /// None inside an entry of a list or map.
    variable: Option<String>,
}

fn keys() -> Vec<Key> {
    let schema = Home::empty().run(&["config", "schema"], &[]).stdout;
    let mut keys = Vec::new();
    collect(&serde_json::from_str(&schema).unwrap(), "", &mut keys);
    keys
}

fn collect(section: &Value, prefix: &str, keys: &mut Vec<Key>) {
    for (name, schema) in section["properties"].as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        if schema["properties"].is_null() {
            let variable = format!("OPERATOR_{}", path.to_uppercase().replace('.', "_"));
            let variable = Some(variable).filter(|_| !path.contains("[]") && !path.contains("NAME"));
            keys.push(Key { path: path.clone(), schema: schema.clone(), variable });
        }
        collect(schema, &format!("{path}."), keys);
        collect(&schema["items"], &format!("{path}[]."), keys);
        collect(&schema["additionalProperties"], &format!("{path}.NAME."), keys);
    }
}

fn choices(schema: &Value) -> Vec<&str> {
    schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

fn row(Key { path, schema, variable }: &Key) -> String {
    let variable = variable.as_ref().map_or(String::new(), |name| format!("<br>`{name}`"));
    let default = match schema.get("default") {
        None => "required".into(),
        Some(Value::Null) => "unset".into(),
        Some(Value::String(text)) => format!("`{text}`"),
        Some(other) => format!("`{other}`"),
    };
    let mut meaning =
        schema["description"].as_str().unwrap_or_else(|| panic!("{path} has no description")).to_owned();
    if schema["enum"].is_array() {
        meaning += &format!(" One of `{}`.", choices(schema).join("`, `"));
    }
    format!("| `{path}`{variable} | {default} | {} |\n", meaning.replace('\n', " "))
}

#[test]
fn the_manual_lists_every_key() {
    let mut reference = String::from(MARKER);
    let section = |key: &Key| key.path.split(['.', '[']).next().unwrap().to_owned();
    for group in keys().chunk_by(|a, b| section(a) == section(b)) {
        reference += &format!(
            "\n### `{}`\n\n| Key and variable | Default | Meaning |\n| --- | --- | --- |\n",
            section(&group[0])
        );
        reference.extend(group.iter().map(row));
    }
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/configuration.md");
    let manual = fs::read_to_string(&file).unwrap();
    let current = format!("{}{reference}", manual.split_once(MARKER).unwrap().0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(file, current).unwrap();
    } else {
        assert!(manual == current, "docs/configuration.md is stale; run this test with UPDATE_DOCS=1");
    }
}

/// A valid value for the key that is not its default.
fn sample(Key { path, schema, .. }: &Key) -> Value {
    let kind = schema["type"].as_str().or(schema["type"][0].as_str()).unwrap();
    match (path.rsplit('.').next().unwrap(), kind) {
        ("model" | "model_name", _) => json!("ollama/sample"),
        ("model_fallbacks", _) => json!(["ollama/sample"]),
        ("model_list", _) => json!([{"model": "ollama/sample"}]),
        ("timezone", _) => json!("UTC"),
        ("urls", _) => json!(["http://127.0.0.1:9"]),
        ("database_url", _) => json!("postgres://127.0.0.1:9/sample"),
        ("host", _) => json!("::1"),
        ("default_profile", _) => json!("readonly"),
        ("rules", _) if path.starts_with("sandbox") => json!([{"tool": "exec", "profile": "readonly"}]),
        ("rules", _) => json!([{"tool": "exec", "action": "ask"}]),
        ("servers", _) => json!({"a": {"command": "a"}}),
        ("credentials", _) => json!({"git.example": {"token": "a"}}),
        (_, "boolean") => json!(schema["default"] != true),
        (_, "integer" | "number") => json!(2),
        (_, "array") => json!(["sample"]),
        (_, "object") => json!({"A": "b"}),
        _ if schema["format"] == "url" => json!("http://127.0.0.1:9"),
        _ => json!(choices(schema).last().unwrap_or(&"sample")),
    }
}

#[test]
fn every_documented_variable_takes_effect() {
    let home = Home::empty();
    fs::create_dir(home.path.join("sample")).unwrap();
    let token = ("WORKER_INTERNAL_TOKEN", "abc");
    let defaults = home.shown(&[]);
    for key in keys() {
        let Some(variable) = &key.variable else { continue };
        let value = sample(&key);
        let shown = home.shown(&[token, (variable, &value.as_str().map_or(value.to_string(), String::from))]);
        let line = shown.lines().find_map(|line| line.strip_suffix(&format!("  # {variable}")));
        let line = line.unwrap_or_else(|| panic!("{variable} had no effect:\n{shown}"));
        assert!(
            line.starts_with(&key.path) && !defaults.contains(&format!("{line} ")),
            "{variable} gave {line}"
        );
    }
}

#[test]
fn the_example_becomes_a_bot_with_the_three_variables() {
    let example = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("config.example.json")).unwrap();
    let home = Home::with_file(example);
    assert_has(&home.warnings(&[]), "ANTHROPIC_API_KEY");
    let warnings = home.warnings(&[
        ("ANTHROPIC_API_KEY", "not-a-real-key"),
        ("TELEGRAM_BOT_TOKEN", super::TOKEN),
        ("OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM", "1001"),
    ]);
    assert_eq!(warnings, "");
}
