//! Who is heard: `allow_from`, bots, mentions and edits.

use crate::support::*;

on_every_platform!(
    strangers_and_bots_get_no_sign_of_life,
    a_username_admits_its_owner_and_a_display_name_nobody: Usernames,
    a_group_is_answered_once_and_only_on_a_mention: Groups,
    an_edit_starts_no_turn: Edits,
);

fn strangers_and_bots_get_no_sign_of_life(mut world: World) {
    world.start(json!({}));
    let theirs = world.chat.direct(&world.stranger);
    let file = Some(File::new("a.txt", "text/plain", "a"));
    for _ in 0..20 {
        world.chat.send(Message { file: file.clone(), ..Message::new(&world.stranger, &theirs, "unheard") });
    }
    world.chat.send(Message::new(&world.stranger, &theirs, "!run touch unheard"));
    if world.chat.platform.has(Ability::Groups) {
        let group = world.chat.group(1);
        let in_group = |user| Message { mention: true, ..Message::new(user, &group, "unheard") };
        world.chat.send(in_group(&world.stranger));
        world.chat.send(Message { from_another_bot: true, ..in_group(&world.friend) });
    }
    world.ping();
    world.stop(Signal::TERM);

    assert_eq!(world.model.requests().len(), 1);
    assert_eq!(world.chat.look(|scene| (scene.posted, scene.downloads)), (1, 0));
    assert!(world.chat.look(|scene| scene.typing.iter().all(|chat| chat.id == world.direct.id)));
    assert_lacks(&world.stored(), "unheard");
    let reports = world.log().matches(&world.stranger).count();
    assert!((1..10).contains(&reports), "the stranger's id was logged {reports} times");
}

fn a_username_admits_its_owner_and_a_display_name_nobody(mut world: World) {
    world.start(json!({"channel.allow_from": ["@USER1", "Nick2"]}));
    assert_hears_only_the_owner(&world);
    world.logged("names can change hands");
}

fn a_group_is_answered_once_and_only_on_a_mention(mut world: World) {
    world.start(json!({}));
    let group = world.chat.group(1);
    world.chat.send(Message::new(&world.owner, &group, "small talk"));
    world.chat.send(Message::new(&world.owner, &group, "!run touch unasked"));
    // Two, since Slack's paired events come in either order.
    let jobs = [(); 2].map(|()| world.turn_as(&world.owner, &group, []));
    world.ping();
    assert_eq!((world.chat.posts(&group).len(), world.model.requests().len()), (2, 3));
    let request = world.model.asked(&jobs[0]);
    assert_lacks(&request.raw, "small talk");
    assert_lacks(request.last_message(), "@loopback_bot");
    assert_lacks(request.last_message(), "<@");
    assert!(!world.exists("unasked"));
}

fn an_edit_starts_no_turn(mut world: World) {
    world.start(json!({}));
    let id = world.chat.send(world.message("first wording"));
    world.chat.post_with(&world.direct, "first wording");
    world.chat.edit(id, "second wording");
    assert_lacks(&world.model.asked(&world.ping()).raw, "second wording");
}

#[track_caller]
fn assert_hears_only_the_owner(world: &World) {
    let friends = world.chat.direct(&world.friend);
    let ignored = world.begin_as(&world.friend, &friends, []);
    world.ping();
    world.ping();
    assert!(world.model.requests_for(&ignored).is_empty() && world.chat.posts(&friends).is_empty());
}

#[test]
fn each_form_of_entry_admits_one_person() {
    let mut world = World::new();
    let id = world.owner.clone();
    // In `id|name` the id decides, so the friend's name there does not admit the friend.
    for entry in [format!(" {id} "), format!("telegram:{id}"), format!("{id}|user2"), "user1".into()] {
        world.start(json!({"channel.allow_from": [entry]}));
        assert_hears_only_the_owner(&world);
    }
}

#[test]
fn a_name_from_the_environment_is_admitted() {
    let mut world = World::new();
    world.set_env("OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM", "@user1");
    world.start(json!({}));
    assert_hears_only_the_owner(&world);
}

#[test]
fn an_unquoted_id_keeps_all_19_digits() {
    let mut world = World::on(Platform::Discord);
    world.start(json!({"channel.allow_from": [world.owner.parse::<u64>().unwrap()]}));
    assert_hears_only_the_owner(&world);
}

#[test]
fn digits_never_match_a_username() {
    let mut world = World::on(Platform::Discord);
    world.start(json!({}));
    let extra = json!({"author": {"id": world.stranger, "username": world.owner}});
    world.chat.send(Message { extra, ..world.message("impostor") });
    assert_lacks(&world.model.asked(&world.ping()).raw, "impostor");
}

#[test]
fn an_empty_list_admits_everyone_with_a_warning_and_a_star_without() {
    for (list, warned) in [(json!([]), true), (json!(["*"]), false)] {
        let world = World::started(json!({"channel.allow_from": list}));
        world.turn_as(&world.stranger, &world.chat.direct(&world.stranger), []);
        assert_eq!(world.log().contains("allow_from"), warned);
    }
}

#[test]
fn without_mention_only_a_group_is_always_answered() {
    let world = World::started(json!({"channel.group_trigger.mention_only": false}));
    let answer = world.chat.answer_to(Message::new(&world.owner, &world.chat.group(1), "anyone there?"));
    assert_has(&answer.text, "anyone there?");
}

#[test]
fn telegram_stand_in_senders_are_nobody() {
    let anonymous_admin = 1_087_968_824;
    let world = World::started(json!({"channel.allow_from": ["user1", anonymous_admin]}));
    let group = world.chat.group(1);
    let extra = json!({
        "from": {"id": anonymous_admin, "is_bot": false, "first_name": "Group"},
        "sender_chat": {"id": group.id.parse::<i64>().unwrap(), "type": "supergroup", "title": "Group"},
    });
    world.chat.send(Message { mention: true, extra, ..Message::new(&world.owner, &group, "masked") });
    assert_lacks(&world.model.asked(&world.turn_as(&world.owner, &group, [])).raw, "masked");
}

#[test]
fn discord_webhooks_and_system_messages_are_ignored() {
    let mut world = World::on(Platform::Discord);
    world.start(json!({}));
    for extra in [json!({"webhook_id": "1600000000000000001"}), json!({"type": 6})] {
        world.chat.send(Message { extra, ..world.message("not typed by a person") });
    }
    assert_lacks(&world.model.asked(&world.ping()).raw, "not typed");
}

#[test]
fn a_slack_name_admits_nobody_from_another_workspace() {
    let mut world = World::on(Platform::Slack);
    world.start(json!({"channel.allow_from": ["@user1"]}));
    world.chat.send(Message::new(&world.owner.replace('U', "W"), &world.direct, "namesake"));
    assert_lacks(&world.model.asked(&world.ping()).raw, "namesake");
}

#[test]
fn a_slack_name_that_cannot_be_looked_up_yet_loses_no_message() {
    let mut world = World::on(Platform::Slack);
    world.start(json!({"channel.allow_from": ["@user1"]}));
    world.chat.change(|scene| scene.hang_up_on = Some("users.info"));
    let job = world.begin([]);
    world.logged("cannot look up the name");
    assert!(world.model.requests().is_empty() && world.chat.unacknowledged() > 0);
    world.chat.change(|scene| scene.hang_up_on = None);
    world.done(&job);
}

#[test]
fn a_failed_slack_look_up_holds_up_no_admitted_id_and_approves_nothing() {
    let mut world = World::on(Platform::Slack);
    let rules = json!([{"tool": "exec", "action": "ask"}]);
    world.start(json!({"channel.approvers": ["@user1"], "permissions.rules": rules}));
    world.chat.change(|scene| scene.hang_up_on = Some("users.info"));
    let request = world.model.asked(&world.turn_as(&world.friend, &world.chat.group(1), []));
    assert_has(request.last_message(), &world.friend);

    let job = world.begin([exec("touch approved")]);
    world.chat.prompt(&world.direct, "touch approved");
    world.ask("!approve");
    assert!(!world.exists("approved"));
    world.chat.change(|scene| scene.hang_up_on = None);
    world.chat.send(world.message("!approve"));
    world.done(&job);
    assert!(world.exists("approved"));
}

/// In the stand-in, role 1 is for people, 2 is another bot's and 3 is this bot's.
#[test]
fn a_mention_of_the_bots_own_discord_role_counts_and_no_other_role_does() {
    let mut world = World::on(Platform::Discord);
    world.start(json!({}));
    let group = world.chat.group(1);
    for role in ["1", "2", "3"] {
        let (text, extra) = (format!("<@&{role}> !run touch role{role}"), json!({"mention_roles": [role]}));
        world.chat.send(Message { extra, ..Message::new(&world.owner, &group, &text) });
    }
    world.turn_as(&world.owner, &group, []);
    assert!(world.exists("role3"));
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn what_a_removed_sender_left_waiting_is_not_done() {
    let mut world = World::new();
    let rules = json!([{"tool": "exec", "args": {"command": "asked"}, "action": "ask"}]);
    world.start(json!({"permissions.rules": rules, "channel.approvers": [world.owner]}));
    let group = world.chat.group(1);
    world.begin_as(&world.friend, &group, [exec("touch asked")]);
    let prompt = world.chat.prompt(&group, "touch asked");
    let queued = world.begin_as(&world.friend, &group, []);
    world.chat.send(Message { mention: true, ..Message::new(&world.friend, &group, "/run touch queued") });
    world.ping();
    world.configure(json!({"channel.allow_from": [world.owner], "channel.approvers": [world.owner]}));
    world.cli(&["reload"]);
    world.chat.press(&world.owner, &prompt, "Approve");
    let next = world.turn_as(&world.owner, &group, []);
    assert_eq!(["asked", "queued"].map(|file| world.exists(file)), [false, false]);
    assert_lacks(&world.model.asked(&next).raw, &queued);
    assert_eq!(world.chat.count(&group, "no longer"), 3);
}
