//! What the model is told: instructions, memory and skills.

use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn the_first_request_with_every_tool_is_at_most_8_kb() {
    let world =
        World::started(json!({"tools.git.credentials": {"git.example.test": {"token": "git-token-value"}}}));
    let request = world.model.asked(&world.ping());
    let tools = "exec read_file list_dir grep write_file append_file edit_file send_file cron web_fetch git";
    assert!(
        tools.split(' ').all(|tool| request.tools.iter().any(|name| name == tool)),
        "{:?}",
        request.tools
    );
    assert!(request.raw.len() <= 8_000, "{} bytes", request.raw.len());
}

#[test]
fn each_request_begins_with_the_one_before_it() {
    let mut world = World::started(json!({}));
    world.turn([exec("true")]);
    world.restart();
    world.ping();
    for pair in world.model.requests().windows(2) {
        assert_eq!((&pair[0].system, &pair[0].body["tools"]), (&pair[1].system, &pair[1].body["tools"]));
        assert!(pair[1].entries.starts_with(&pair[0].entries));
    }
}

#[test]
fn instructions_enter_every_chat_and_memory_only_direct_ones() {
    let world = World::started(json!({}));
    let files = ["AGENTS.md", "SOUL.md", "USER.md", "IDENTITY.md"];
    files.iter().for_each(|name| world.write(name, format!("Words from {name}")));
    world.tool("write_file", json!({"path": "memory/MEMORY.md", "content": "A surprise party is planned."}));
    let direct = world.model.asked(&world.ping());
    let group = world.model.asked(&world.turn_as(&world.owner, &world.chat.group(1), []));
    for name in files {
        assert_has(&direct.system, &format!("Words from {name}"));
        assert_has(&group.system, &format!("Words from {name}"));
    }
    assert_has(&direct.system, "surprise party");
    assert_lacks(&group.raw, "surprise party");
}

#[test]
fn a_skill_is_listed_by_its_front_matter_alone() {
    let world = World::started(json!({}));
    world.write(
        "skills/bake/SKILL.md",
        "---\nname: sourdough\ndescription: Plan a day of baking\n---\nFeed the starter.",
    );
    let system = &world.model.asked(&world.ping()).system;
    ["sourdough", "Plan a day of baking", "skills/bake/SKILL.md"]
        .iter()
        .for_each(|piece| assert_has(system, piece));
    assert_lacks(system, "Feed the starter");
}

#[test]
fn instruction_files_are_capped_and_confined() {
    let world = World::started(json!({"tools.file.deny_read": ["**/IDENTITY.md"]}));
    world.write("AGENTS.md", "語 and more ".repeat(100_000));
    world.write("IDENTITY.md", CANARY);
    symlink(&world.canary, world.workspace.join("SOUL.md")).unwrap();
    world.write("../outside/secret/SKILL.md", format!("---\nname: secret\ndescription: {CANARY}\n---\n"));
    symlink(world.root.join("outside"), world.workspace.join("skills")).unwrap();
    world.stdout("mkfifo USER.md");
    let request = world.model.asked(&world.ping());
    assert_has(&request.system, "語 and more");
    assert_lacks(&request.raw, CANARY);
    assert!(request.raw.len() < 100_000);
}
