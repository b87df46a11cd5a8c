use serde_json::Value;

use super::*;

fn parse(name: &str, arguments: Value) -> Result<Plan, String> {
    Plan::parse(name, &arguments.to_string(), &Vec::from_iter(built_in()))
}

#[test]
fn released_plans_keep_their_form_and_their_names_in_rules() {
    let cron = json!({"action": "remove", "message": null, "at_seconds": null, "every_seconds": null, "cron_expr": null, "job_id": 7});
    for (tool, args, judged_as) in [
        ("exec", json!({"command": "ls", "working_dir": null, "timeout": 5}), "exec"),
        ("git", json!({"operation": "log", "args": "-1", "working_dir": null, "branch": "a"}), "git"),
        ("read_file", json!({"path": "a", "offset": 1, "limit": null}), "read_file"),
        ("list_dir", json!({"path": "a"}), "list_dir"),
        ("grep", json!({"pattern": "x", "path": ".", "include": null, "max_results": 3}), "grep"),
        ("write_file", json!({"path": "a", "content": "b"}), "write_file"),
        ("append_file", json!({"path": "a", "content": "b"}), "append_file"),
        ("edit_file", json!({"path": "a", "old_text": "b", "new_text": "c"}), "edit_file"),
        ("send_file", json!({"path": "a"}), "send_file"),
        ("web_fetch", json!({"url": "https://a.test/"}), "web_fetch"),
        ("cron", cron, "cron"),
        ("mcp", json!({"name": "mcp_a_b", "arguments": {"c": null}}), "mcp_a_b"),
        ("load", json!({"path": "a", "max_bytes": 9}), "read_file"),
        ("receive", json!({"name": "a", "bytes": "aGk="}), "write_file"),
        ("instructions", json!({"memory": true}), "read_file"),
    ] {
        let stored = json!({"tool": tool, "args": args});
        let plan: Plan = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!((json!(plan), plan.tool()), (stored, judged_as));
    }
}

#[test]
fn every_offered_tool_is_described_and_takes_what_its_schema_lists() {
    for spec in built_in() {
        let schema: Value = serde_json::from_str(spec.parameters.get()).unwrap();
        assert!(!spec.description.is_empty() && schema["type"] == "object", "{}", spec.name);
        let mut arguments = Arguments::new();
        for (name, property) in schema["properties"].as_object().unwrap() {
            assert!(property["description"].is_string(), "{name} of {} needs a doc comment", spec.name);
            let example = match property["type"].as_str().unwrap() {
                "integer" => json!(1),
                "boolean" => json!(true),
                _ => property["enum"].get(0).cloned().unwrap_or(json!("text")),
            };
            arguments.insert(name.clone(), example);
        }
        let plan = parse(&spec.name, arguments.clone().into()).unwrap();
        assert_eq!((plan.tool(), plan.arguments()), (spec.name.as_str(), arguments));
    }
}

#[test]
fn a_model_cannot_use_what_is_not_offered() {
    assert!(parse("load", json!({"path": "a", "max_bytes": 9})).unwrap_err().starts_with("unknown tool"));
    let hidden = parse("git", json!({"operation": "push", "branch": "a"}));
    assert!(hidden.unwrap_err().starts_with("unknown argument"));
}
