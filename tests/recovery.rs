//! The daemon dies, or its disk fills up, at the worst moments.

use std::collections::HashSet;
use std::time::Duration;

use crate::support::*;

on_every_platform_and_postgres!(twenty_people_are_each_answered_once_after_a_crash);

fn twenty_people_are_each_answered_once_after_a_crash(mut world: World) {
    world.queue_follow_ups();
    let people: Vec<_> = (10..30).map(|n| world.chat.user(n)).collect();
    world.start(json!({"channel.allow_from": people}));
    let begin = |person: &String| world.begin_as(person, &world.chat.direct(person), [say("yours").held()]);
    for job in people.iter().map(begin).collect::<Vec<_>>() {
        world.model.asked(&job);
    }
    world.stop(Signal::KILL);
    world.model.release();
    world.restart();
    for person in &people {
        let chat = world.chat.direct(person);
        world.turn_as(person, &chat, []);
        assert_eq!(world.chat.count(&chat, "yours"), 1);
    }
}

on_both_databases!(
    after_an_unknown_outcome_the_person_is_told_and_a_repeat_needs_approval,
    a_turn_recovered_for_the_third_time_fails_with_a_message,
    starts_that_end_on_a_rejected_token_count_as_no_recovery,
    a_preview_is_reused_after_a_crash,
    sigterm_lets_a_short_turn_finish_stops_a_long_one_and_leaves_the_rest_for_later,
    a_step_is_not_committed_after_the_lease_has_moved,
);

fn after_an_unknown_outcome_the_person_is_told_and_a_repeat_needs_approval(mut world: World) {
    world.start(json!({}));
    let (sleep, repeat) = (unique_sleep(), "echo ran >> count");
    let look = call("read_file", json!({"path": "count"}));
    let job = world.begin([exec(&format!("{repeat}; {sleep}")), look, exec(repeat)]);
    eventually("the command to start", || running(&sleep));
    world.crash_and_restart();
    let prompt = world.chat.prompt(&world.direct, repeat);
    let words = ["unknown", "not know", "may or may not", "interrupted"];
    let earlier = world.chat.posts(&world.direct).into_iter().filter(|post| post.id < prompt.id);
    assert_mentions(&earlier.map(|post| post.text).collect::<String>(), &words);
    assert_mentions(&world.model.results(&job)[0], &words);
    assert_has(&world.model.results(&job)[1], "ran");
    world.chat.press(&world.owner, &prompt, "Deny");
    world.done(&job);
    assert_eq!(world.read("count"), "ran\n");
    assert_eq!(world.stdout("echo the next turn needs none"), "the next turn needs none\n");
}

fn a_turn_recovered_for_the_third_time_fails_with_a_message(mut world: World) {
    world.start(json!({}));
    let job = world.begin([say("never").held()]);
    for attempts in 1..=3 {
        eventually("another attempt", || world.model.requests_for(&job).len() == attempts);
        world.crash_and_restart();
    }
    let told = world.chat.post_where(&world.direct, "a message", |_| true);
    assert_mentions(&told.text, &["restart", "interrupted", "crash"]);
    world.ping();
    assert_eq!(world.model.requests_for(&job).len(), 3);
}

fn starts_that_end_on_a_rejected_token_count_as_no_recovery(mut world: World) {
    world.start(json!({}));
    world.model.asked(&world.begin([say("at last").held()]));
    world.stop(Signal::KILL);
    world.model.release();
    world.chat.change(|scene| scene.token_revoked = true);
    world.set_env("NOTIFY_SOCKET", world.root.join("no-such.sock").display());
    for _ in 0..3 {
        assert_eq!(world.cli(&["gateway"]).code, Some(78));
    }
    world.chat.change(|scene| scene.token_revoked = false);
    world.restart();
    assert_eq!(world.chat.post_where(&world.direct, "an answer", |_| true).text, "at last");
}

fn a_preview_is_reused_after_a_crash(mut world: World) {
    world.start(json!({}));
    let text = format!("{}end", "word ".repeat(20));
    world.begin([say(&text).paced(Duration::from_millis(150)).held()]);
    // Its id is stored before it is edited.
    let preview = world.chat.post_where(&world.direct, "a growing preview", |post| !post.edits.is_empty());
    world.stop(Signal::KILL);
    world.model.intercept(move |_| Some(say(&text)));
    world.restart();
    assert_eq!(world.chat.post_with(&world.direct, "end").id, preview.id);
    assert_eq!(world.chat.posts(&world.direct).len(), 1);
}

fn sigterm_lets_a_short_turn_finish_stops_a_long_one_and_leaves_the_rest_for_later(mut world: World) {
    world.queue_follow_ups();
    world.start(json!({}));
    let (sleep, friends) = (unique_sleep(), world.chat.direct(&world.friend));
    let long = world.begin([exec(&format!("echo ran >> count; {sleep}"))]);
    let queued = world.begin([]);
    world.model.asked(&world.begin_as(&world.friend, &friends, [say("just in time").held()]));
    eventually("the command to start", || running(&sleep));
    world.daemon().signal(Signal::TERM);
    world.model.release();
    assert!(world.daemon().wait().success());
    assert_eq!(world.chat.count(&friends, "just in time"), 1);
    assert!(!running(&sleep));
    world.restart();
    assert!(world.done(&long).id < world.done(&queued).id);
    assert_eq!(world.read("count"), "ran\n");
}

/// Release builds have no kill points.
#[cfg(debug_assertions)]
mod kill_points {
    use super::*;

    #[test]
    fn before_each_commit() {
        walk("before", on_any_platform(1));
    }

    #[test]
    fn after_each_commit() {
        walk("after", on_any_platform(2));
    }

    #[test]
    fn before_each_commit_on_postgres() {
        walk("before", || World::new().with_postgres());
    }

    #[test]
    fn after_each_commit_on_postgres() {
        walk("after", || World::new().with_postgres());
    }

    /// The seed picks the platform for each point.
    fn on_any_platform(seed: u64) -> impl FnMut() -> World {
        let mut random = fastrand::Rng::with_seed(seed);
        move || World::on(random.choice(Platform::with(Ability::Backlog)).unwrap())
    }

    fn walk(side: &str, mut new_world: impl FnMut() -> World) {
        let points = (1..).take_while(|n| survives(new_world(), side, *n)).count();
        assert!(points >= 12, "only {points} commits were reached");
    }

    /// Plays a turn with two effects, an approval and a two-part reply, and a second turn after it.
    /// Returns whether the kill point was reached.
    fn survives(mut world: World, side: &str, n: usize) -> bool {
        let platform = world.chat.platform;
        eprintln!("killing {side} commit {n} on {}", platform.name());
        world.configure(
            json!({"permissions.rules": [{"tool": "exec", "args": {"command": "asked"}, "action": "ask"}]}),
        );
        if matches!(platform, Platform::Discord | Platform::Qq) {
            // They have no acknowledgement, and catch up only from a message that was stored.
            world.restart();
            world.ping();
        }
        world.set_env("KILL_AT_COMMIT", format!("{side}:{n}"));
        world.restart();
        world.env.remove("KILL_AT_COMMIT");

        let filler = "x".repeat(match platform {
            Platform::Telegram | Platform::Qq | Platform::WhatsApp | Platform::Line | Platform::Feishu => {
                3000
            }
            _ => 1800,
        });
        let reply = say(&format!("PART-ONE {filler}\n\nPART-TWO {filler}"));
        let job = world.begin([exec("echo free >> effects"), exec("echo asked >> effects"), reply]);
        let mut killed = attend_until(&mut world, "PART-TWO");
        let next = world.begin([]);
        killed |= attend_until(&mut world, &next);

        // An effect is missing only if the daemon died between its intent and its start.
        let (effects, results) = (world.read("effects"), world.model.results(&job));
        for (effect, result) in ["free", "asked"].into_iter().zip(&results) {
            let least = usize::from(result.contains(r#""exit_code":0"#));
            assert!((least..=1).contains(&effects.matches(effect).count()), "{effects:?} after {result}");
        }
        assert!(results.len() == 2 && !effects.is_empty(), "{effects:?} after {results:?}");
        let copies = ["PART-ONE", "PART-TWO"].map(|part| world.chat.count(&world.direct, part));
        let may_double = side == "before" && platform != Platform::Discord;
        // On LINE both parts go in one request.
        let one_send_doubled =
            if platform == Platform::Line { copies == [2, 2] } else { matches!(copies, [2, 1] | [1, 2]) };
        assert!(copies == [1, 1] || may_double && one_send_doubled, "{copies:?} copies");
        killed
    }

    /// Approves all that is asked and restarts a dead daemon until the chat shows `needle`.
    /// Returns whether it died.
    fn attend_until(world: &mut World, needle: &str) -> bool {
        let (mut died, mut pressed) = (false, HashSet::new());
        eventually(needle, || {
            if world.daemon().has_ended() {
                assert_eq!(world.stop(Signal::KILL).code(), None, "it ended by itself");
                world.restart();
                // A press that was never stored leaves the buttons standing, so a person tries again.
                pressed.clear();
                died = true;
            }
            for post in world.chat.posts(&world.direct) {
                if post.button("Approve").is_some() && pressed.insert(post.id) {
                    world.chat.press(&world.owner, &post, "Approve");
                }
            }
            world.chat.count(&world.direct, needle) > 0
        });
        died
    }
}

#[cfg(target_os = "linux")]
mod full_disk {
    use std::path::PathBuf;
    use std::process::Command;

    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    use super::*;

    /// The state folder on a small tmpfs. Where the test may not mount one, a limit of zero on the size of
    /// the daemon's files stands in for it.
    struct Disk {
        mounted: Option<PathBuf>,
    }

    impl Disk {
        fn under(world: &World) -> Self {
            std::fs::create_dir(&world.state).unwrap();
            let mount = Command::new("mount")
                .args(["-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs"])
                .arg(&world.state)
                .output();
            Self { mounted: mount.is_ok_and(|mount| mount.status.success()).then(|| world.state.clone()) }
        }

        fn set_full(&self, world: &mut World, full: bool) {
            match &self.mounted {
                Some(folder) if full => {
                    drop(std::fs::write(folder.join("ballast"), vec![1; 8 << 20]).unwrap_err())
                }
                Some(folder) => std::fs::remove_file(folder.join("ballast")).unwrap(),
                None => {
                    let usual = getrlimit(Resource::Fsize);
                    let limit = if full { Rlimit { current: Some(0), ..usual } } else { usual };
                    prlimit(Some(world.daemon().pid()), Resource::Fsize, limit).unwrap();
                }
            }
        }
    }

    impl Drop for Disk {
        fn drop(&mut self) {
            if let Some(folder) = &self.mounted {
                let _ = Command::new("umount").arg("-l").arg(folder).status();
            }
        }
    }

    fn wait_for_the_reason(world: &World) {
        eventually("the log to say why", || world.log().to_lowercase().contains("disk"));
    }

    on_every_platform!(nothing_is_acknowledged_until_there_is_room);

    fn nothing_is_acknowledged_until_there_is_room(mut world: World) {
        let disk = Disk::under(&world);
        world.start(json!({}));
        world.ping();
        eventually("the first message to be acknowledged", || world.chat.unacknowledged() == 0);
        disk.set_full(&mut world, true);
        let job = world.begin([exec("echo ran >> count")]);
        wait_for_the_reason(&world);
        std::thread::sleep(Duration::from_millis(500));
        assert!(world.model.requests_for(&job).is_empty());
        if matches!(world.chat.platform, Platform::Discord | Platform::Qq | Platform::OneBot) {
            // They want no acknowledgement and repeat nothing, so only the daemon has the message now.
            eventually("the message to be taken", || world.chat.unacknowledged() == 0);
        } else {
            assert!(world.chat.unacknowledged() > 0);
        }
        disk.set_full(&mut world, false);
        world.done(&job);
        assert_eq!(world.read("count"), "ran\n");
    }

    #[test]
    fn a_running_turn_has_no_effect_until_there_is_room() {
        let mut world = World::new();
        let disk = Disk::under(&world);
        world.start(json!({}));
        let job = world.begin([exec("echo ran >> count").held()]);
        world.model.asked(&job);
        disk.set_full(&mut world, true);
        world.model.release();
        wait_for_the_reason(&world);
        std::thread::sleep(Duration::from_millis(500));
        assert!(!world.exists("count"));
        disk.set_full(&mut world, false);
        world.done(&job);
        assert_eq!(world.read("count"), "ran\n");
    }
}

fn a_step_is_not_committed_after_the_lease_has_moved(mut world: World) {
    world.start(json!({}));
    let job = world.begin([exec("echo ran >> count").held()]);
    world.model.asked(&job);
    world.sql("UPDATE conversations SET lease_holder = 0");
    world.model.release();
    world.logged("another process has taken it over");
    world.done(&job);
    assert_eq!(world.model.requests_for(&job).len(), 3, "the first answer must have been dropped");
    assert_eq!(world.read("count"), "ran\n");
}
