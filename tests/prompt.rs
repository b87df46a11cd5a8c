//! What the model is told: instructions, memory and skills.

use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn the_first_request_with_every_tool_is_at_most_10_kb() {
    for preset in ["standard", "confined"] {
        let world = World::started(json!({
            "tools.exec.preset": preset,
            "tools.web.searxng.base_url": "http://127.0.0.1:1",
            "tools.git.credentials": {"git.example.test": {"token": "git-token-value"}},
        }));
        let request = world.model.asked(&world.ping());
        let tools = "exec read_file list_dir grep write_file append_file edit_file send_file cron web_fetch git \
            process web_search recall";
        assert!(
            tools.split(' ').all(|tool| request.tools.iter().any(|name| name == tool)),
            "{:?}",
            request.tools
        );
        assert!(request.raw.len() <= 10_000, "{} bytes", request.raw.len());
    }
}

#[test]
fn the_model_is_told_where_it_is_who_speaks_and_what_its_limits_are() {
    let world = World::started(
        json!({"tools.exec.timeout_seconds": 77, "tools.shell.read_only_paths": ["/srv/logs"]}),
    );
    let system = &world.model.asked(&world.ping()).system;
    let workspace = world.workspace.to_str().unwrap();
    for piece in
        [workspace, std::env::consts::ARCH, &world.owner, "inbox/", "77 s", "read /srv/logs", "$TMPDIR"]
    {
        assert_has(system, piece);
    }
    let in_group = |user| world.model.asked(&world.turn_as(user, &world.chat.group(1), [])).system.clone();
    assert_eq!(in_group(&world.owner), in_group(&world.friend));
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
    assert_has(&request.system, "SOUL.md could not be read");
    assert_lacks(&request.raw, CANARY);
    assert!(request.raw.len() < 100_000);
}

#[test]
fn skills_are_found_four_levels_down_and_a_broken_one_is_named() {
    let world = World::started(json!({}));
    let skill = |folder: &str, description: &str| {
        world.write(
            format!("skills/{folder}/SKILL.md"),
            format!("\u{feff}---\r\ndescription: {description}\r\n---\r\n"),
        );
    };
    skill("a/b/c/deep", r#""Say \"hi\"" # a comment"#);
    skill("a/b/c/d/deeper", "Too deep");
    skill("broken", "[never closed");
    world.ping();
    let system = &world.model.asked(&world.ping()).system;
    assert_has(system, "- deep (skills/a/b/c/deep/SKILL.md): Say \"hi\"\n");
    assert_has(system, "- broken (skills/broken/SKILL.md): [Its description is left out");
    assert_lacks(system, "Too deep");
    eventually("one warning", || {
        world.log().lines().filter(|line| line.contains("WARN") && line.contains("skills/broken")).count()
            == 1
    });
}

#[test]
fn the_model_is_told_what_is_left_out_and_sees_the_newest_memory() {
    for window in [200_000, 12_000] {
        let world = World::started(
            json!({"agents.defaults.context_window": window, "agents.defaults.max_tokens": 1_000}),
        );
        world.write("memory/MEMORY.md", format!("The oldest.\n{}The newest.\n", "A note.\n".repeat(20_000)));
        world.write("USER.md", "A short file stays whole.");
        for n in 0..101 {
            world.write(
                format!("skills/{n}/SKILL.md"),
                format!("---\ndescription: {}\n---\n", "word ".repeat(40)),
            );
        }
        let system = &world.model.asked(&world.ping()).system;
        for piece in ["The oldest.", "The newest.", "stays whole.", "Some skills are not listed"] {
            assert_has(system, piece);
        }
        assert_eq!(system.matches("part of it is left out").count(), 1);
        assert_eq!(system.contains("left out for lack of room"), window < 200_000);
    }
}
