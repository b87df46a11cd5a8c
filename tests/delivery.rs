//! Nothing is lost and nothing happens twice, whatever the platform does.

use crate::support::*;

on_every_platform_and_postgres!(
    a_redelivery_is_ignored_also_after_a_restart,
    a_message_sent_while_the_daemon_is_down_is_answered: Backlog,
    replies_outlast_failures_in_order,
    a_lost_answer_doubles_a_reply_only_where_it_must,
    a_chat_that_refuses_the_bot_holds_up_nothing,
    a_reply_that_is_refused_for_good_leaves_a_visible_error,
    an_unsent_reply_survives_a_crash,
);

fn a_redelivery_is_ignored_also_after_a_restart(mut world: World) {
    world.queue_follow_ups();
    world.start(json!({}));
    let (group, job) = (world.group_or_direct(), world.model.script([exec("echo ran >> count")]));
    let id = world.chat.send(Message { mention: true, ..Message::new(&world.owner, &group, &job) });
    world.done_in(&group, &job);
    for _ in 0..2 {
        world.chat.redeliver(id);
        world.turn_as(&world.owner, &group, []);
        world.restart();
    }
    assert_eq!((world.read("count").as_str(), world.chat.count(&group, &job)), ("ran\n", 1));
}

fn a_message_sent_while_the_daemon_is_down_is_answered(mut world: World) {
    world.queue_follow_ups();
    world.start(json!({}));
    world.ping();
    assert!(world.stop(Signal::TERM).success());
    let jobs = [world.begin([]), world.begin([])];
    world.restart();
    assert!(world.done(&jobs[0]).id < world.done(&jobs[1]).id);
    assert_eq!(world.chat.posts(&world.direct).len(), 3);
}

fn replies_outlast_failures_in_order(mut world: World) {
    world.queue_follow_ups();
    world.start(json!({}));
    world.chat.change(|scene| scene.faults = [Fault::ServerError, Fault::RateLimit, Fault::HangUp].into());
    let jobs = [(); 3].map(|()| world.begin([]));
    world.done(&jobs[2]);
    let answers: Vec<_> = world.chat.posts(&world.direct).into_iter().map(|post| post.text).collect();
    assert_eq!(answers, jobs.map(|job| format!("done {job}")));
}

fn a_lost_answer_doubles_a_reply_only_where_it_must(mut world: World) {
    world.start(json!({}));
    world.chat.change(|scene| scene.faults = [Fault::AnswerLost].into());
    let job = world.ping();
    if world.chat.platform == Platform::OneBot {
        // The answer is lost with its socket, and so would a message be that came just then.
        eventually("the reply to be sent again", || world.chat.count(&world.direct, &job) == 2);
    }
    world.ping();
    let can_tell = matches!(
        world.chat.platform,
        Platform::Discord | Platform::Qq | Platform::WhatsApp | Platform::Feishu
    );
    assert_eq!(world.chat.count(&world.direct, &job), if can_tell { 1 } else { 2 });
}

fn a_chat_that_refuses_the_bot_holds_up_nothing(mut world: World) {
    world.start(json!({}));
    world.chat.change(|scene| scene.faults = [Fault::Blocked; 2].into());
    assert_eq!(world.told([say("undeliverable")]), "");
}

fn a_reply_that_is_refused_for_good_leaves_a_visible_error(mut world: World) {
    world.start(json!({}));
    world.chat.change(|scene| scene.faults = [Fault::Blocked].into());
    assert_has(&world.told([say("undeliverable")]), "could not send");
}

fn an_unsent_reply_survives_a_crash(mut world: World) {
    world.queue_follow_ups();
    world.start(json!({}));
    world.chat.change(|scene| scene.faults = [Fault::ServerError; 100].into());
    let job = world.begin([]);
    world.chat.until("an attempt to send", |scene| scene.faults.len() < 100);
    world.stop(Signal::KILL);
    world.chat.change(|scene| scene.faults.clear());
    world.restart();
    world.ping();
    assert_eq!((world.chat.count(&world.direct, &job), world.model.requests_for(&job).len()), (1, 1));
}

#[test]
fn discord_reads_back_a_gap_of_several_pages() {
    let mut world = World::on(Platform::Discord);
    world.queue_follow_ups();
    world.start(json!({}));
    let group = world.chat.group(1);
    world.turn_as(&world.owner, &group, []);
    world.stop(Signal::TERM);
    let first = world.begin_as(&world.owner, &group, []);
    for _ in 0..230 {
        world.chat.send(Message::new(&world.friend, &group, "small talk"));
    }
    let last = world.begin_as(&world.owner, &group, []);
    world.restart();
    assert!(world.done_in(&group, &first).id < world.done_in(&group, &last).id);
    assert_eq!(world.chat.posts(&group).len(), 3);
}

#[test]
fn discord_reads_back_a_thread_once_its_history_can_be_had() {
    let mut world = World::on(Platform::Discord);
    world.queue_follow_ups();
    world.start(json!({}));
    let thread = world.chat.thread(&world.chat.group(1), 1);
    world.turn_as(&world.owner, &thread, []);
    world.stop(Signal::TERM);
    let missed = world.model.script([]);
    world.chat.send(Message::new(&world.owner, &thread, &missed));
    world.chat.change(|scene| scene.hang_up_on = Some("/messages"));
    world.restart();
    world.logged("could not be read back");
    world.chat.change(|scene| scene.hang_up_on = None);
    let live = world.begin_as(&world.owner, &thread, []);
    assert!(world.done_in(&thread, &missed).id < world.done_in(&thread, &live).id);
}

on_both_databases!(beyond_100_waiting_messages_the_sender_is_told,);

fn beyond_100_waiting_messages_the_sender_is_told(mut world: World) {
    world.queue_follow_ups();
    world.start(json!({}));
    world.model.asked(&world.begin([say("at last").held()]));
    let waiting: Vec<_> = (0..100).map(|_| world.begin([])).collect();
    assert_mentions(&world.ask("one too many"), &["busy"]);
    world.model.release();
    world.done(&waiting[99]);
    assert_eq!(world.chat.count(&world.direct, "done job"), 100);
    assert_lacks(&world.model.asked(&world.ping()).raw, "one too many");
}
