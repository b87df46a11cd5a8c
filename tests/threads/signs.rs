//! Replies and reactions, which show what the bot has heard and what it is answering.

use crate::support::*;

const WAIT: &str = "touch begun; until [ -e go ]; do sleep 0.05; done";

on_every_platform!(
    a_message_that_waits_gets_a_reaction: Threads + Typing,
    without_permissions_waiting_messages_get_one_line_and_their_answers: Threads + Typing
);

fn ask(world: &World, user: &str, chat: &Chat, job: &str) -> u64 {
    world.chat.send(Message { mention: true, ..Message::new(user, chat, job) })
}

/// A thread in which the owner's turn runs until the test makes the file `go`.
fn busy_thread(world: &World) -> Chat {
    let thread = world.chat.thread(&world.chat.group(1), 1);
    world.begin_as(&world.owner, &thread, [exec(WAIT)]);
    eventually("the command to start", || world.exists("begun"));
    thread
}

fn a_message_that_waits_gets_a_reaction(mut world: World) {
    world.start(json!({}));
    let (thread, job) = (busy_thread(&world), world.model.script([]));
    let waiting = ask(&world, &world.friend, &thread, &job);
    world.chat.until("a reaction", |scene| scene.reactions == [waiting]);
    world.write("go", "");
    world.done_in(&thread, &job);
    assert_eq!(world.chat.count(&thread, "I have your message"), 0);
}

fn without_permissions_waiting_messages_get_one_line_and_their_answers(mut world: World) {
    world.queue_follow_ups();
    world.start(json!({}));
    world.chat.change(|scene| scene.few_permissions = true);
    let thread = busy_thread(&world);
    let jobs = [(); 2].map(|()| world.begin_as(&world.owner, &thread, []));
    world.chat.post_with(&thread, "I have your message");
    world.write("go", "");
    for job in jobs {
        world.done_in(&thread, &job);
    }
    assert_eq!(world.chat.count(&thread, "I have your message"), 1);
}

#[test]
fn a_slack_direct_message_gets_a_reaction_in_place_of_typing() {
    let mut world = World::on(Platform::Slack);
    world.start(json!({}));
    let asked = world.chat.send(world.message(&world.model.script([exec(WAIT)])));
    world.chat.until("a reaction", |scene| scene.reactions == [asked]);
    world.write("go", "");
}

#[test]
fn in_a_group_the_answer_is_a_reply_and_comes_even_if_the_question_is_gone() {
    for platform in [Platform::Telegram, Platform::Discord] {
        let mut world = World::on(platform);
        world.start(json!({"channel.streaming": false}));
        assert_eq!(world.done(&world.begin([])).reply_to, None);

        let (group, job) = (world.chat.group(1), world.model.script([]));
        let asked = ask(&world, &world.owner, &group, &job);
        assert_eq!(world.done_in(&group, &job).reply_to, Some(asked));

        let job = world.model.script([exec(WAIT)]);
        let deleted = ask(&world, &world.owner, &group, &job);
        eventually("the command to start", || world.exists("begun"));
        world.chat.change(|scene| scene.messages.remove(&deleted));
        world.write("go", "");
        assert_eq!(world.done_in(&group, &job).reply_to, None);
    }
}
